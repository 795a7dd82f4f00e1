"""A dataset's rows as a page may have them: plain types, bounded in size, and with no secret of a URL."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipelines.web.errors import without_secrets
from store import Store
from store.quoting import identifier

MAX_TEXT = 2_000
MAX_LIST = 100

_AS_IT_IS = r"BOOLEAN|U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE|DATE|TIMESTAMP"
_LEFT_OUT = r"BLOB.*|(FLOAT|DOUBLE)\[.*"


def dataset_rows(store: Store, dataset: str, ids: list[str]) -> pa.Table:
    """In the order of `ids`, without binary columns and vectors."""
    table = store.sql(f"FROM {identifier(dataset)}")
    columns = [
        # Not all of the viewer's queries escape a quote in a name.
        f"{_plain(identifier(name), kind)} AS " + identifier(name.replace('"', "”"))
        for name, kind in zip(table.columns, map(str, table.types), strict=True)
        if not re.fullmatch(_LEFT_OUT, kind)
    ]
    query = f"SELECT {', '.join(columns)} FROM {identifier(dataset)} WHERE id IN (SELECT unnest(?))"
    return aligned(store.sql(query, [ids]).to_arrow_table(), ids)


def aligned(table: pa.Table, ids: list[str]) -> pa.Table:
    """A row for each id, of nulls where the table has none."""
    return table.take(pc.index_in(pa.array(ids), value_set=table["id"].combine_chunks()))


def _plain(column: str, kind: str) -> str:
    if re.fullmatch(_AS_IT_IS, kind):
        return column
    if kind.endswith("]"):
        return f"({column}::VARCHAR[])[:{MAX_LIST}]"
    return f"{column}::{'DOUBLE' if re.match('DECIMAL|U?HUGEINT', kind) else 'VARCHAR'}"


def published(table: pa.Table) -> pa.Table:
    columns = [
        pa.array(map(_public, column.to_pylist()), column.type)
        if pa.types.is_string(column.type) or pa.types.is_list(column.type)
        else column
        for column in table.columns
    ]
    return pa.table(columns, table.column_names)


def _public(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell and list(map(_public, cell))
    text = without_secrets(cell)
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…"
