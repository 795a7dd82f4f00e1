"""`reelfuse sql`, and how the results of any query are printed."""

import re
import shutil
import sys
import tempfile
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from pipelines.cli.opening import open_store
from pipelines.cli.saving import copy
from store.quoting import identifier

if TYPE_CHECKING:
    import pyarrow as pa

MAX_ROWS, MAX_CELL = 100, 70


def print_query(folder: Path, query: str, form: str) -> None:
    # A statement such as COPY has no result.
    if (relation := open_store(folder, query).sql(query)) is not None:
        print_relation(relation, form)


def print_neighbours(table: "pa.Table", form: str) -> None:
    """A terminal gets the similarities, the first column that holds words, and the wordiest."""
    if form != "table" or not len(table):
        print_relation(duckdb.from_arrow(table), form)
        return
    from pipelines.cli.terminal import print_table

    scores = table.column_names.index("split")
    columns = table.to_pydict()
    words = {
        name: sum(str(one).count(" ") for one in columns[name]) for name in table.column_names[scores + 1 :]
    }
    first = next((name for name in words if words[name]), next(iter(words), "id"))
    shown = [*table.column_names[:scores], first, max(words, key=words.__getitem__, default="id")]
    print_table([{name: _short(columns[name][row]) for name in shown} for row in range(len(table))])


def print_relation(relation: duckdb.DuckDBPyRelation, form: str) -> None:
    if form == "table":
        columns = map(_abridged, count(1), relation.columns, map(str, relation.types))
        width = shutil.get_terminal_size((160, 0)).columns
        relation.select(", ".join(columns)).show(max_rows=MAX_ROWS, max_width=width)
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy(relation, result := Path(scratch, "result"), form)
        with result.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)


def _short(value: object) -> str | float | None:
    if value is None or isinstance(value, float):
        return value
    text = " ".join((", ".join(map(str, value)) if isinstance(value, list) else str(value)).split())
    return text if len(text) <= MAX_CELL else f"{text[: MAX_CELL - 1]}…"


def _abridged(position: int, name: str, kind: str) -> str:
    """A whole vector would fill the screen. CSV and JSON keep every value."""
    value = f"#{position}"
    if re.fullmatch(r"FLOAT\[\d\d+\]", kind):
        value = (
            f"rtrim([round(x, 3) FOR x IN {value}[:4]]::VARCHAR, ']') || ', … ' || len({value}) || ' values]'"
        )
    return f"{value} AS {identifier(name)}"
