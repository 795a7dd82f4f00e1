"""`reelfuse init`: a first project file, guessed from a table's columns."""

import json
import os
import re
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb

from pipelines import project
from pipelines.recipes import recipe
from pipelines.sources.columns import SPLIT_OF
from pipelines.sources.reading import ROW, Reading
from pipelines.sources.table import TableSource
from store import ReelfuseError
from store.quoting import identifier
from store.writer import writing

SAMPLE = 2000
MODELS = {"text": ("bert", "google-bert/bert-base-uncased"), "image": ("resnet", "timm/resnet50.a1_in1k")}
PICTURE = re.compile(r"\.(jpe?g|png|webp|gif|bmp|tiff?|avif)(\?.*)?$", re.IGNORECASE)
PICTURE_NAME = re.compile(r"image|img|poster|photo|picture|thumb|cover", re.IGNORECASE)
TARGET_NAME = re.compile(r"genre|label|tag|categor|class|target|topic", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    unique: bool
    values: list[str]
    """The filled cells among the first rows."""

    def share(self, pattern: str | re.Pattern[str]) -> float:
        return sum(bool(re.search(pattern, value)) for value in self.values) / max(1, len(self.values))

    @cached_property
    def role(self) -> str:
        distinct = {value.lower() for value in self.values}
        if distinct and distinct <= SPLIT_OF.keys():
            return "split"
        if self.share(PICTURE) > 0.5 or (PICTURE_NAME.search(self.name) and self.share("^https?://") > 0.5):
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


def write_project_file(folder: Path, origin: Path | str) -> str:
    """`origin` is a table's path, or a recipe's name."""
    path = folder / project.FILE
    if path.exists():
        raise ReelfuseError(f"{path} exists already. Edit it, or remove it to start again.")
    text = _from_table(folder, origin) if isinstance(origin, Path) else recipe(origin)
    path.write_text(text, encoding="utf-8")
    return f"{text}\nWrote this to {path}. Look it over, then: reelfuse run"


def _from_table(folder: Path, table: Path) -> str:
    relative = table if table.is_absolute() else Path(os.path.relpath(table, folder))
    try:
        return _draft(relative, _columns(folder, TableSource(path=relative.as_posix(), id="")))
    except ReelfuseError as error:
        raise ReelfuseError(f"In {table}: {error}") from error


def _columns(folder: Path, source: TableSource) -> list[Column]:
    with tempfile.TemporaryDirectory() as scratch, writing(Path(scratch)) as writer, duckdb.connect() as db:
        rows = db.sql(f"SELECT * EXCLUDE ({ROW}) FROM {source.read(Reading('', folder, db, writer))}")
        tests = (f"count(DISTINCT {identifier(name)}) = count(*)" for name in rows.columns)
        [unique] = rows.aggregate(", ".join(tests)).fetchall()
        sample = rows.limit(SAMPLE).select("COLUMNS(*)::VARCHAR").fetchall()
        if not sample:
            raise ReelfuseError("There are no rows.")
        return [
            Column(name.strip(), str(kind), is_unique, [value for value in values if value])
            for name, kind, is_unique, values in zip(
                rows.columns, rows.types, unique, zip(*sample, strict=True), strict=True
            )
        ]


def _draft(table: Path, columns: list[Column]) -> str:
    taken = set(project.RESERVED)
    key = _id_column(columns)
    by_role = {
        role: [c for c in columns if c.role == role] for role in ("split", "labels", "class", "text", "image")
    }
    dataset = _fresh_name(table.stem, taken)
    targets = [c for c in by_role["labels"] + by_role["class"] if c is not key]
    target = min(targets, key=lambda c: (not TARGET_NAME.search(c.name), c.labels), default=None)

    lines = [
        "# Each table below is a Dagster asset and a DuckDB view of the same name.",
        f"# The columns are: {_toml([column.name for column in columns])}",
        f'\n[datasets.{dataset}]\nsource = "table"\npath = {_toml(table.as_posix())}',
        f"id = {_toml(key.name)}  # always read as text",
    ]
    if target in by_role["labels"]:
        lines.append(f"labels = {_toml([target.name])}  # list columns, by which a drawn split is stratified")
    if by_role["split"]:
        lines.append(f"split = {_toml(by_role['split'][0].name)}  # train, dev or test")
    else:
        lines.append('# A 60/10/30 split is drawn and saved in splits/. To use your own: split = "column"')

    inputs = []
    for encoder, (suffix, model) in MODELS.items():
        for column in by_role[encoder]:
            inputs.append(_fresh_name(f"{column.name}_{suffix}", taken))
            lines += [
                f'\n[embeddings.{inputs[-1]}]\ndataset = "{dataset}"\ncolumn = {_toml(column.name)}',
                f'encoder = "{encoder}"\nmodel = "{model}"  # a Hugging Face name, or a folder',
            ]
    if not inputs:
        lines.append(
            "\n# No column looks like sentences or like paths of pictures. To embed one all the same:\n"
            f'# [embeddings.my_vectors]\n# dataset = "{dataset}"\n# column = "a column"\n'
            f'# encoder = "text"\n# model = "{MODELS["text"][1]}"'
        )
    experiment = [
        f"[experiments.{_fresh_name(target.name if target else 'study', taken)}]",
        f"inputs = {_toml(inputs)}",
        f"target = {_toml(target.name if target else 'the column to predict')}",
        '# models = ["gmu", "concat"]  # in place of the default, "auto". Each input is also tried alone',
        "# seeds = 5  # repeats, for a mean and a deviation",
    ]
    return "\n".join([*lines, "", *(line if target and inputs else f"# {line}" for line in experiment), ""])


def _id_column(columns: list[Column]) -> Column:
    """A column that is called an id is taken at its word, so that `run` reports any repeat in it."""
    named = [c for c in columns if re.search(r"(^|[_ ])(?i:id|key|sku)$|[a-z]I[dD]$", c.name)]
    unique = [c for c in columns if c.unique and c.role != "text" and c.kind != "DOUBLE"]
    ranked = [c for c in named if c.name.lower() == "id"] + [c for c in named if c.unique] + unique + named
    if not ranked:
        raise ReelfuseError("No column has a different value in every row. Add an id column.")
    return ranked[0]


def _fresh_name(words: str, taken: set[str]) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", words.lower()).lstrip("_0123456789").rstrip("_") or "items"
    while name in taken:
        name += "_2"
    taken |= {name, name + project.FILES_SUFFIX}
    return name


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
