"""`reelfuse init`: a first project file, guessed from a table's columns or a folder's files."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path

from pipelines import project
from pipelines.cli.guessing import (
    SAMPLE,
    TARGET_NAME,
    Column,
    columns_of,
    id_column,
    one_hot_labels,
    role_in_folder,
)
from pipelines.project import schema
from pipelines.recipes import recipe
from pipelines.sources.folder import FolderSource
from pipelines.sources.listing import SUFFIXES, kind_of
from pipelines.sources.sidecars import FILE_NAME
from pipelines.sources.table import WORKBOOKS, TableSource
from store import ReelfuseError

# For each kind of column: how its embedding's name ends, its encoder, and its model.
MODELS = {
    "text": ("bert", "text", "google-bert/bert-base-uncased"),
    "image": ("resnet", "image", "timm/resnet50.a1_in1k"),
    "audio": ("whisper", "audio", "openai/whisper-tiny"),
    "video": ("frames", "image", "timm/resnet50.a1_in1k"),
}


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
    sheet = None
    if table.suffix.lower() in WORKBOOKS:
        from pipelines.sources.workbooks import largest_sheet

        sheet = largest_sheet(folder / table)
    columns = columns_of(folder, TableSource(path=table.as_posix(), id="", sheet=sheet))
    key = id_column(columns)
    settings = [
        f'source = "table"\npath = {_toml(table.as_posix())}',
        *([f"sheet = {_toml(sheet)}"] if sheet else []),
        f"id = {_toml(key.name)}  # always read as text",
    ]
    return _draft(table.stem, settings, columns, key)


def _of_folder(folder: Path, media: Path) -> str:
    found = columns_of(folder, FolderSource(path=media.as_posix(), limit=SAMPLE))
    [key] = [column for column in found if column.name == FILE_NAME]
    columns = [replace(column, known=role_in_folder(column, key)) for column in found]
    present = set(map(kind_of, key.values))
    settings = [
        f'source = "folder"\npath = {_toml(media.as_posix())}  # a file\'s path in it is its id',
        f"# media = {_toml([kind for kind in SUFFIXES if kind in present])}  # to take these kinds alone",
        '# exclude = ["drafts", "*_mask.png"]',
    ]
    return _draft((folder / media).resolve().name, settings, columns, key)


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
    predicted = target and target.name
    if (spread := one_hot_labels(columns)) and not (
        target and TARGET_NAME.search(target.name) and target.name not in spread[1]
    ):
        predicted = spread[0]
        lines.append(f"one_hot = {{ {_toml(predicted)} = {_toml(spread[1])} }}  # a column for each label")
    elif target in by_role["labels"]:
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
        f"[experiments.{_fresh_name(predicted or 'study', taken)}]",
        f"inputs = {_toml(inputs)}",
        f"target = {_toml(predicted or 'the column to predict')}",
        '# models = ["gmu", "concat"]  # in place of the default, "auto". Each input is also tried alone',
        "# seeds = 5  # repeats, for a mean and a deviation",
    ]
    return "\n".join(
        [*lines, "", *(line if predicted and inputs else f"# {line}" for line in experiment), ""]
    )


def _fresh_name(words: str, taken: set[str]) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", words.lower()).lstrip("_0123456789").rstrip("_") or "items"
    while name in taken:
        name += "_2"
    taken |= {name, name + project.FILES_SUFFIX}
    return name


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
