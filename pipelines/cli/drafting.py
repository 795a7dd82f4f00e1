"""`reelfuse init`: a first project file, guessed from a table's columns or a folder's files."""

import json
import os
import re
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import duckdb

from pipelines import project
from pipelines.project import schema
from pipelines.recipes import recipe
from pipelines.sources.columns import SPLIT_OF
from pipelines.sources.folder import FolderSource
from pipelines.sources.listing import SUFFIXES, kind_of
from pipelines.sources.reading import ROW, Reading
from pipelines.sources.sidecars import FILE_NAME, PATH_COLUMN
from pipelines.sources.table import TableSource
from store import ReelfuseError
from store.quoting import identifier
from store.writer import writing

SAMPLE = 2000
# For each kind of column: how its embedding's name ends, its encoder, and its model.
MODELS = {
    "text": ("bert", "text", "google-bert/bert-base-uncased"),
    "image": ("resnet", "image", "timm/resnet50.a1_in1k"),
    "audio": ("whisper", "audio", "openai/whisper-tiny"),
    "video": ("frames", "image", "timm/resnet50.a1_in1k"),
}
PICTURE_NAME = re.compile(r"image|img|poster|photo|picture|thumb|cover", re.IGNORECASE)
TARGET_NAME = re.compile(r"genre|label|tag|categor|class|target|topic", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    unique: bool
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


def write_project_file(folder: Path, origin: Path | str) -> str:
    """`origin` is the path of a table or a folder, or a recipe's name."""
    path = folder / project.FILE
    if path.exists():
        raise ReelfuseError(f"{path} exists already. Edit it, or remove it to start again.")
    text = _from_path(folder, origin) if isinstance(origin, Path) else recipe(origin)
    schema.write(folder)
    path.write_text(schema.DIRECTIVE + text, encoding="utf-8")
    return f"{text}\nWrote this to {path}. Look it over, then: reelfuse run"


def _from_path(folder: Path, origin: Path) -> str:
    relative = origin if origin.is_absolute() else Path(os.path.relpath(origin, folder))
    try:
        return _of_folder(folder, relative) if origin.is_dir() else _of_table(folder, relative)
    except ReelfuseError as error:
        raise ReelfuseError(f"In {origin}: {error}") from error


def _of_table(folder: Path, table: Path) -> str:
    columns = _columns(folder, TableSource(path=table.as_posix(), id=""))
    key = _id_column(columns)
    settings = [
        f'source = "table"\npath = {_toml(table.as_posix())}',
        f"id = {_toml(key.name)}  # always read as text",
    ]
    return _draft(table.stem, settings, columns, key)


def _of_folder(folder: Path, media: Path) -> str:
    found = _columns(folder, FolderSource(path=media.as_posix(), limit=SAMPLE))
    [key] = [column for column in found if column.name == FILE_NAME]
    columns = [replace(column, known=_role_in_folder(column, key)) for column in found]
    present = set(map(kind_of, key.values))
    settings = [
        f'source = "folder"\npath = {_toml(media.as_posix())}  # a file\'s path in it is its id',
        f"# media = {_toml([kind for kind in SUFFIXES if kind in present])}  # to take these kinds alone",
        '# exclude = ["drafts", "*_mask.png"]',
    ]
    return _draft((folder / media).resolve().name, settings, columns, key)


def _role_in_folder(column: Column, paths: Column) -> str:
    if column.name == "folder" or (PATH_COLUMN.fullmatch(column.name) and column.values == paths.values):
        return "other"
    if column.name == "label":
        # A folder's name is one class, whatever commas it holds.
        folders = {part for path in paths.values for part in path.split("/")[:-1]}
        return "class" if column.role != "labels" or folders.issuperset(column.values) else ""
    return "text" if column.name == "text" else ""


def _columns(folder: Path, source: TableSource | FolderSource) -> list[Column]:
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


def _draft(name: str, settings: list[str], columns: list[Column], key: Column) -> str:
    taken = set(project.RESERVED)
    by_role = {role: [c for c in columns if c.role == role] for role in ("split", "labels", "class", *MODELS)}
    dataset = _fresh_name(name, taken)
    targets = [c for c in by_role["labels"] + by_role["class"] if c is not key]
    target = min(targets, key=lambda c: (not TARGET_NAME.search(c.name), c.labels), default=None)

    lines = [
        "# Each table below is a Dagster asset and a DuckDB view of the same name.",
        f"# The columns are: {_toml([column.name for column in columns])}",
        f"\n[datasets.{dataset}]",
        *settings,
    ]
    if target in by_role["labels"]:
        lines.append(f"labels = {_toml([target.name])}  # list columns, by which a drawn split is stratified")
    if by_role["split"]:
        lines.append(f"split = {_toml(by_role['split'][0].name)}  # train, dev or test")
    else:
        lines.append('# A 60/10/30 split is drawn and saved in splits/. To use your own: split = "column"')

    inputs = []
    for role, (suffix, encoder, model) in MODELS.items():
        for column in by_role[role]:
            inputs.append(_fresh_name(f"{column.name}_{suffix}", taken))
            lines += [
                f'\n[embeddings.{inputs[-1]}]\ndataset = "{dataset}"\ncolumn = {_toml(column.name)}',
                f'encoder = "{encoder}"\nmodel = "{model}"  # a Hugging Face name, or a folder',
            ]
            if role == "video":
                sound = f'encoder = "audio" and model = "{MODELS["audio"][2]}"'
                lines.append(f"# For the sound as well, copy this table with {sound}")
    if not inputs:
        lines.append(
            "\n# No column looks like sentences or like paths of media. To embed one all the same:\n"
            f'# [embeddings.my_vectors]\n# dataset = "{dataset}"\n# column = "a column"\n'
            f'# encoder = "text"\n# model = "{MODELS["text"][2]}"'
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
