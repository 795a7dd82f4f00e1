"""What each column of a table is for, guessed from its name and its first rows."""

import os
import re
import tempfile
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import duckdb

from pipelines.sources import Source, one_hot
from pipelines.sources.columns import SPLIT_OF
from pipelines.sources.listing import kind_of
from pipelines.sources.reading import ROW, Reading
from pipelines.sources.sidecars import PATH_COLUMN
from store import ReelfuseError
from store.quoting import identifier
from store.writer import writing

SAMPLE = 2000
LEAST_ONE_HOT = 3
PICTURE_NAME = re.compile(r"image|img|poster|photo|picture|thumb|cover", re.IGNORECASE)
TARGET_NAME = re.compile(r"genre|label|tag|categor|class|target|topic", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    unique: bool
    flag: bool
    """Whether all its rows say yes or no."""
    values: list[str]
    """The filled cells among the first rows."""
    known: str = ""
    """Its role, where its source leaves no doubt."""

    def share(self, pattern: str | re.Pattern[str]) -> float:
        return sum(bool(re.search(pattern, value)) for value in self.values) / max(1, len(self.values))

    @cached_property
    def role(self) -> str:
        if self.known:
            return self.known
        distinct = {value.lower() for value in self.values}
        if distinct and distinct <= SPLIT_OF.keys():
            return "split"
        files = [kind_of(re.sub(r"^(https?://[^?#]*).*", r"\1", value)) for value in self.values]
        for kind in ("image", "audio", "video"):
            if 2 * files.count(kind) > len(files):
                return kind
        if PICTURE_NAME.search(self.name) and self.share("^https?://") > 0.5:
            return "image"
        listed = self.share(r"\||^\[.*\]$") > 0.05 or (
            TARGET_NAME.search(self.name) and self.share("[,;]") > 0.05
        )
        if self.kind == "VARCHAR[]" or (self.kind == "VARCHAR" and listed):
            return "labels"
        if self.kind == "VARCHAR" and self.share(r"(\S+\s+){4}\S|\S{12}[\u3002\uff0c]") > 0.5:
            return "text"
        if self.kind in ("VARCHAR", "BOOLEAN") and 1 < len(distinct) <= min(100, len(self.values) / 2):
            return "class"
        return "other"

    @property
    def labels(self) -> int:
        return len({label for value in self.values for label in re.split(r"[|,;]", value)})


def role_in_folder(column: Column, paths: Column) -> str:
    if column.name == "folder" or (PATH_COLUMN.fullmatch(column.name) and column.values == paths.values):
        return "other"
    if column.name == "label":
        # A folder's name is one class, whatever commas it holds.
        folders = {part for path in paths.values for part in path.split("/")[:-1]}
        return "class" if column.role != "labels" or folders.issuperset(column.values) else ""
    return "text" if column.name == "text" else ""


def columns_of(folder: Path, source: Source) -> list[Column]:
    with tempfile.TemporaryDirectory() as scratch, writing(Path(scratch)) as writer, duckdb.connect() as db:
        raw = source.read(Reading("", folder, db, writer))
        rows = db.sql(f"SELECT * EXCLUDE ({ROW}) FROM {raw}")
        flags = one_hot.flags(db, raw, {name: identifier(name) for name in rows.columns})
        tests = (f"count(DISTINCT {identifier(name)}) = count(*)" for name in rows.columns)
        [unique] = rows.aggregate(", ".join(tests)).fetchall()
        sample = rows.limit(SAMPLE).select("COLUMNS(*)::VARCHAR").fetchall()
        if not sample:
            raise ReelfuseError("There are no rows.")
        return [
            Column(name.strip(), str(kind), is_unique, name in flags, [value for value in values if value])
            for name, kind, is_unique, values in zip(
                rows.columns, rows.types, unique, zip(*sample, strict=True), strict=True
            )
        ]


def id_column(columns: list[Column]) -> Column:
    """A column that is called an id is taken at its word, so that `run` reports any repeat in it."""
    named = [c for c in columns if re.search(r"(^|[_ ])(?i:id|key|sku)$|[a-z]I[dD]$", c.name)]
    unique = [c for c in columns if c.unique and c.role != "text" and c.kind != "DOUBLE"]
    ranked = [c for c in named if c.name.lower() == "id"] + [c for c in named if c.unique] + unique + named
    if not ranked:
        raise ReelfuseError("No column has a different value in every row. Add an id column.")
    return ranked[0]


def one_hot_labels(columns: list[Column]) -> tuple[str, list[str]] | None:
    """The longest run of yes-or-no columns, under the name that theirs all begin with if there is one."""
    runs = ([one.name for one in run] for flag, run in groupby(columns, lambda one: one.flag) if flag)
    if len(names := max(runs, key=len, default=[])) < LEAST_ONE_HOT:
        return None
    shared = re.match(f"(.+?){one_hot.SEPARATORS}", os.path.commonprefix(names))  # noqa: RUF071 - not paths
    name, taken = shared[1] if shared else "labels", {column.name.lower() for column in columns}
    return name + "_list" * (name.lower() in taken), names
