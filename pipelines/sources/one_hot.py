"""Labels that a table has as a column each, gathered into one list column."""

import json
import re
from collections.abc import Iterable

import duckdb

from pipelines.sources.cells import trimmed
from pipelines.sources.reading import ROW
from store import ReelfuseError
from store.quoting import identifier, literals

YES = ("1", "1.0", "1,0", "true", "t", "yes", "y", "x")
NO = ("0", "0.0", "0,0", "false", "f", "no", "n")
SEPARATORS = r"[\s_.:=/-]+"


def prefixed(name: str, columns: Iterable[str]) -> dict[str, str]:
    """The label in each column that is named as `genres_Drama` is, for the name `genres`."""
    found = (re.fullmatch(f"(?is){re.escape(name.strip())}{SEPARATORS}(.+)", one) for one in columns)
    return {match.string: match[1] for match in found if match}


def flags(db: duckdb.DuckDBPyConnection, raw: str, values: dict[str, str]) -> list[str]:
    """Those of the columns that say only yes or no. `values` has each one's SQL."""
    tests = ", ".join(f"bool_and({_cell(value)} IN {literals(YES + NO)})" for value in values.values())
    [found] = db.sql(f"SELECT {tests} FROM {raw}").fetchall()
    return [name for name, is_flag in zip(values, found, strict=True) if is_flag]


def advice(name: str, columns: list[str]) -> str:
    listed = json.dumps(columns[:50], ensure_ascii=False)
    return f"If each label has a column, write: one_hot = {{ {json.dumps(name)} = {listed} }}"


def gathered(db: duckdb.DuckDBPyConnection, raw: str, values: dict[str, str], labels: dict[str, str]) -> str:
    """SQL for the list of labels, given each column's. A row that is blank in all is not labelled."""
    cells = f"[{', '.join(_cell(values[column]) for column in labels)}]"
    names, columns = literals(labels.values()), literals(labels)
    table = f"(SELECT {identifier(ROW)} AS number, {cells} AS cells FROM {raw})"
    each = f"(SELECT number, cells, unnest(cells) AS cell, unnest({columns}) AS name FROM {table})"
    # Where absent labels are written out, a blank among them may mean "unknown".
    explicit = db.sql(f"FROM {each} WHERE cell IN {literals(NO)} LIMIT 1").fetchall()
    doubtful = f"cell NOT IN {literals(YES + NO)}" + " OR cell IS NULL AND list_count(cells) > 0" * bool(
        explicit
    )
    query = f"SELECT number, name, cell FROM {each} WHERE {doubtful} ORDER BY ALL LIMIT 1"
    for number, name, cell in db.sql(query).fetchall():
        raise ReelfuseError(
            f"Row {number} has {repr(cell[:60]) if cell else 'nothing'} in the label's column '{name}'. "
            "Write 1 or 0, or leave all of the row's labels blank."
        )
    chosen = f"[{names}[place] FOR __cell, place IN {cells} IF __cell IN {literals(YES)}]"
    return f"CASE WHEN list_count({cells}) > 0 THEN {chosen} END"


def _cell(value: str) -> str:
    return f"lower({trimmed(value)})"
