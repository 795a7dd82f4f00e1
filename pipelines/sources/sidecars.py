"""The metadata files of a media folder, as Hugging Face lays them out: a `file_name` and any columns."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

import duckdb

from pipelines.sources.cells import first, first_repeat, trimmed
from pipelines.sources.reading import ROW, Reading
from pipelines.sources.source import Source
from pipelines.sources.table import read_table
from store import ReelfuseError
from store.errors import explained
from store.quoting import identifier, literal

FILE_NAME = "file_name"
PATH_COLUMN = re.compile(rf"(.+_)?{FILE_NAME}", re.IGNORECASE)
METADATA = re.compile(r"(.*/)?metadata\.(csv|tsv|jsonl|parquet)", re.IGNORECASE)


def read(
    reading: Reading, root: Path, names: Sequence[str], source: Source, encoding: str | None
) -> list[str]:
    """A table expression for each of these files, with its paths made to start from `root`."""
    tables = []
    for name in names:
        try:
            rows = read_table(reading, root / name, [FILE_NAME], source.text_columns, encoding)
            tables.append(reading.kept(_from_root(reading.db, rows, posixpath.dirname(name), source)))
        except (ReelfuseError, duckdb.Error) as error:
            raise ReelfuseError(f"{name}: {explained(error)}") from error
    return tables


def _from_root(db: duckdb.DuckDBPyConnection, rows: str, folder: str, source: Source) -> str:
    columns = {name.strip(): identifier(name) for name in db.sql(f"FROM {rows}").columns}
    paths = [name for name in columns if PATH_COLUMN.fullmatch(name)]
    if not paths:
        raise ReelfuseError(
            f"There is no column `{FILE_NAME}` among {', '.join(name for name in columns if name != ROW)}. "
            'Rename the column of paths, or read this file with source = "table", or name it in `exclude`.'
        )
    columns |= {name: _path(columns[name], folder) for name in paths}
    main = min(paths, key=lambda name: name.lower() != FILE_NAME)
    path = columns.pop(main) if main.lower() == FILE_NAME else columns[main]

    if blank := first(db, rows, path, f"{path} IS NULL"):
        raise ReelfuseError(f"Row {blank[0]} has no `{main}`. Give it one, or remove the row.")
    if not source.id and (repeat := first_repeat(db, rows, path)):
        raise ReelfuseError(
            f"{' '.join(repeat)}. "
            f'For several rows to a file, set `id` to a column of ids, and group = "{FILE_NAME}".'
        )
    others = [f"{value} AS {identifier(name)}" for name, value in columns.items() if name != ROW]
    return f"SELECT {', '.join([f'{path} AS {FILE_NAME}', *others])} FROM {rows} ORDER BY {ROW}"


def _path(column: str, folder: str) -> str:
    cell = trimmed(column)
    relative = rf"regexp_replace(replace({cell}, '\', '/'), '^(\./)+', '')"
    anchored = rf"regexp_matches({cell}, '^(/|~/|\w+://|[A-Za-z]:)')"
    return f"CASE WHEN {anchored} THEN {cell} ELSE {literal(folder and f'{folder}/')} || {relative} END"
