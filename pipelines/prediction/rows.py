"""A table of new rows, read as the dataset was, with the types that its columns had."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from pipelines.prediction.chain import Record
from pipelines.sources import columns
from pipelines.sources.reading import ROW, Reading, numbered
from pipelines.sources.table import read_table
from pipelines.steps import cells
from store import ReelfuseError
from store.errors import choices
from store.quoting import identifier, parquet
from store.writer import Writer

log = logging.getLogger(__name__)
Table = str | Path | Mapping[str, Any] | Sequence[Mapping[str, Any]] | Any
"""A file, one item, a list of items, or a pandas, Polars or Arrow table."""


@dataclass(frozen=True)
class NewRows:
    numbers: list[str]
    """What the rows are known by while they are encoded, since their own ids may repeat or be blank."""
    ids: list[str]
    cells: dict[str, str]
    """For each link that they have a column of, a query for (number, cell)."""


def read(table: Table, record: Record, writer: Writer) -> NewRows:
    kinds = {name: kind for link in record.links for name, kind in link.columns.items()} | {"id": "VARCHAR"}
    with duckdb.connect() as db:
        raw = _raw(table, Reading("", Path(), db, writer), record.id, kinds)
        relation = db.sql(f"SELECT * EXCLUDE ({ROW}) FROM {raw}")
        theirs = {
            name.strip().lower(): (identifier(name), str(kind))
            for name, kind in zip(relation.columns, relation.types, strict=True)
        }
        if key := theirs.get(record.id.lower()):
            theirs["id"] = key
        if isinstance(table, Mapping):
            for name in theirs.keys() - {record.id.lower(), *map(str.lower, kinds)}:
                raise ReelfuseError(f"The model reads no '{name}'. {choices(name, kinds)}")
        found = {name: theirs[name.lower()] for name in kinds if name.lower() in theirs}
        values = {
            name: _typed(db, raw, name, *found[name], kinds[name])
            if name in found
            else f"NULL::{kinds[name]}"
            for name in kinds
        }
        named = ", ".join(f"{value} AS {identifier(_own(name))}" for name, value in values.items())
        file = writer.write_query(db, f"SELECT {ROW}::VARCHAR AS id, {named} FROM {raw} ORDER BY {ROW}")
        rows = db.sql(f"SELECT id, {_own('id')} FROM {parquet(file)}").fetchall()
        queries = {
            link.name: cells.query(db, file, list(map(_own, link.columns)), link.built.takes)
            for link in record.links
            if found.keys() & link.columns
        }
    if not rows:
        raise ReelfuseError("There are no rows.")
    wanted = dict.fromkeys(name for link in record.links for name in link.columns)
    if not queries:
        raise ReelfuseError(f"It has none of the columns that the model reads: {', '.join(wanted)}.")
    if not isinstance(table, Mapping) and (lacking := [name for name in wanted if name not in found]):
        log.warning(
            f"The table has no column {' or '.join(map(repr, lacking))}, so every row is without that"
        )
    ids = [one if "id" in found else str(n) for n, (_, one) in enumerate(rows, 1)]
    return NewRows([number for number, _ in rows], ids, queries)


def _own(column: str) -> str:
    return "__id" if column == "id" else column


def _raw(table: Table, reading: Reading, key: str, kinds: dict[str, str]) -> str:
    texts = [name for name, kind in kinds.items() if kind.startswith("VARCHAR")]
    if isinstance(table, str | Path):
        if not Path(table).is_file():
            raise ReelfuseError("There is no such file.")
        return read_table(reading, Path(table), [key, *kinds], texts, None)
    import pyarrow as pa

    items: Any = [table] if isinstance(table, Mapping) else table
    if isinstance(items, list):
        items = {name: [item.get(name) for item in items] for name in {k: 0 for one in items for k in one}}
        items = {
            name: [str(one) if isinstance(one, Path) else one for one in some] for name, some in items.items()
        }
    if not (given := pa.table(items)).num_columns:
        raise ReelfuseError(f"Give a table, or some of: {', '.join(kinds)}.")
    reading.db.register("given", given)
    return numbered("given")


def _typed(db: duckdb.DuckDBPyConnection, raw: str, name: str, column: str, given: str, kind: str) -> str:
    """SQL for a column as the encoder knows it. A fraction where whole numbers were is not rounded."""
    if kind.endswith("]"):
        return f"({columns.as_list(db, raw, column, given, name)})::{kind}"
    text = columns.as_text(column, given)
    if kind == "VARCHAR":
        return text
    if "INT" in kind and columns.first(db, raw, text, f"try_cast({text} AS DOUBLE) % 1 <> 0"):
        kind = "DOUBLE"
    if bad := columns.first(db, raw, text, f"{text} NOT NULL AND try_cast({text} AS {kind}) IS NULL"):
        raise ReelfuseError(f"Row {bad[0]} has '{bad[1][:60]}' as its {name}, where the model had {kind}.")
    return f"{text}::{kind}"
