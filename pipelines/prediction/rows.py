"""A table of new rows, read as the dataset was, with the types that its columns had."""

import json
import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from pipelines.prediction.chain import Record
from pipelines.sources import columns
from pipelines.sources.cells import as_text, first
from pipelines.sources.kinds import MISSING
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
    wanted = {name: kind for link in record.links for name, kind in link.columns.items()}
    separators = {name: some for link in record.links for name, some in link.separators.items()}
    kinds = wanted | {"id": "VARCHAR"}
    with duckdb.connect() as db:
        raw = _raw(table, Reading("", Path(), db, writer), record.id, list(wanted))
        found = _matched(
            db.sql(f"SELECT * EXCLUDE ({ROW}) FROM {raw}"), record.id, list(kinds), isinstance(table, Mapping)
        )
        if not found.keys() & wanted:
            raise ReelfuseError(f"It has none of the columns that the model reads: {', '.join(wanted)}.")
        values = {name: f"NULL::{kind}" for name, kind in kinds.items()}
        for name, (column, given) in found.items():
            if name in separators:
                values[name] = (
                    f"({columns.as_list(db, raw, column, given, name, separators[name])})::{kinds[name]}"
                )
            else:
                values[name] = _typed(db, raw, name, as_text(column, given), kinds[name])
        named = ", ".join(f"{value} AS {identifier(_own(name))}" for name, value in values.items())
        file = writer.write_query(db, f"SELECT {ROW}::VARCHAR AS id, {named} FROM {raw} ORDER BY {ROW}")
        if not (
            rows := db.sql(
                f"SELECT id, {_own('id') if 'id' in found else 'id'} FROM {parquet(file)}"
            ).fetchall()
        ):
            raise ReelfuseError("There are no rows.")
        queries = {
            link.name: cells.query(db, file, list(map(_own, link.columns)), link.built.takes)
            for link in record.links
            if found.keys() & link.columns
        }
    if not isinstance(table, Mapping) and (lacking := [name for name in wanted if name not in found]):
        log.warning(
            f"The table has no column {' or '.join(map(repr, lacking))}, so every row is without that"
        )
    return NewRows([number for number, _ in rows], [one for _, one in rows], queries)


def _own(column: str) -> str:
    return "__id" if column == "id" else column


def _matched(
    relation: duckdb.DuckDBPyRelation, key: str, names: list[str], strict: bool
) -> dict[str, tuple[str, str]]:
    """For each of the dataset's columns that the table has, its name in SQL and its type."""
    theirs = {
        name.strip().lower(): (identifier(name), str(kind))
        for name, kind in zip(relation.columns, relation.types, strict=True)
    }
    if key.lower() in theirs:
        renamed = {key.lower(): "id", "id": "id" if key.lower() == "id" else "source_id"}
        theirs |= {renamed[name]: theirs[name] for name in renamed if name in theirs}
    for name in theirs.keys() - {key.lower(), "source_id", *map(str.lower, names)} if strict else []:
        raise ReelfuseError(f"The model reads no '{name}'. {choices(name, names)}")
    return {name: theirs[name.lower()] for name in names if name.lower() in theirs}


def _raw(table: Table, reading: Reading, key: str, names: list[str]) -> str:
    """What has no types of its own is read as text, and then takes the dataset's."""
    if isinstance(table, str | Path):
        if not Path(table).is_file():
            raise ReelfuseError("There is no such file.")
        return read_table(reading, Path(table), [key, *names], names)
    items: Any = [table] if isinstance(table, Mapping) else table
    if isinstance(items, list | tuple):
        keys = dict.fromkeys(name for item in items for name in item)
        items = {name: pa.array([_cell(item.get(name)) for item in items], pa.string()) for name in keys}
    try:
        given = pa.table(items)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise ReelfuseError(f"That is not a table: {error}") from error
    if not given.num_columns:
        raise ReelfuseError(f"Give a table, or some of: {', '.join(names)}.")
    reading.db.register("given", given)
    return numbered("given")


def _cell(value: Any) -> str | None:
    """A data frame's records have NaN for a blank, and floats for whole numbers."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or str(value) in ("<NA>", "NaT") or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, list | tuple):
        return json.dumps(list(map(_cell, value)))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _typed(db: duckdb.DuckDBPyConnection, raw: str, name: str, text: str, kind: str) -> str:
    """SQL for a column as the encoder knows it. A fraction where whole numbers were is not rounded."""
    if kind == "VARCHAR":
        return text
    cell = value = f"CASE WHEN lower({text}) NOT IN {MISSING} THEN {text} END"
    # Where whole numbers were, 1.234 may be either kind of point. 1,234 always may.
    doubtful = f"regexp_full_match({cell}, '[-+]?[1-9]\\d{{0,2}}[{',.' if 'INT' in kind else ','}]\\d{{3}}')"
    if re.search("INT|FLOAT|DOUBLE|DECIMAL", kind):
        value = f"replace({cell}, ',', '.')"
    fraction = "INT" in kind and first(db, raw, cell, f"try_cast({value} AS DOUBLE) % 1 <> 0")
    typed = f"try_cast({value} AS {'DOUBLE' if fraction else kind})"
    if bad := first(db, raw, cell, f"{cell} NOT NULL AND ({typed} IS NULL OR {doubtful})"):
        raise ReelfuseError(f"Row {bad[0]} has '{bad[1][:60]}' as its {name}, where the model had {kind}.")
    return typed
