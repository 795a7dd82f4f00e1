"""From a dataset's columns to the one cell that an encoder takes of each row."""

from pathlib import Path

import duckdb

from pipelines.encoders.encoder import Takes
from store import ReelfuseError
from store.quoting import identifier, literal, parquet

BLANKS = " \t\n\r\xa0\u200b\u3000"
WANTED = {"text": "text", "files": "paths or URLs", "keys": "ids", "values": "numbers, categories or dates"}


def query(db: duckdb.DuckDBPyConnection, dataset: Path, columns: list[str], takes: Takes) -> str:
    """A query for (id, cell). A blank cell is an absent modality, and its row is left out."""
    types = db.sql(f"SELECT {', '.join(map(identifier, columns))} FROM {parquet(dataset)}").types
    kinds = [
        _as_written(db, dataset, *pair) if takes == "values" else pair[1]
        for pair in zip(columns, map(str, types), strict=True)
    ]
    values = [_value(column, kind, takes) for column, kind in zip(columns, kinds, strict=True)]
    if takes == "values":
        fields = ", ".join(f"{literal(name)}: {value}" for name, value in zip(columns, values, strict=True))
        filled = " OR ".join(f"{identifier(name)}::VARCHAR NOT IN ('', '[]')" for name in columns)
        return f"SELECT id, to_json({{{fields}}})::VARCHAR AS cell FROM {parquet(dataset)} WHERE {filled}"
    trimmed = [_trimmed(f"{value}::VARCHAR") for value in values]
    cell = f"concat_ws(' ', {', '.join(trimmed)})"
    return f"FROM (SELECT id, {cell} AS cell FROM {parquet(dataset)}) WHERE cell <> ''"


def _trimmed(text: str) -> str:
    """Null if blank. DuckDB trims these characters slowly, and few cells have any to trim."""
    # Not with IN, which DuckDB may turn into a join that shuffles the rows.
    padded = " OR ".join(f"contains({literal(BLANKS)}, {end}({text}, 1))" for end in ("left", "right"))
    return f"nullif(CASE WHEN {padded} THEN trim({text}, {literal(BLANKS)}) ELSE {text} END, '')"


def _as_written(db: duckdb.DuckDBPyConnection, dataset: Path, column: str, kind: str) -> str:
    """JSON has no dates, so its text may be those. Text that is lists would pass for one category a row."""
    if kind != "VARCHAR":
        return kind
    cells = f"(SELECT {identifier(column)} AS cell FROM {parquet(dataset)} WHERE cell <> '')"
    dated = r"regexp_matches(cell, '^\d{4}-\d\d-\d\d') AND try_cast(cell AS TIMESTAMP) NOT NULL"
    marked, separated = "(cell LIKE '%|%' OR cell LIKE '[%,%]')", "regexp_matches(cell, '[|,;]')"
    summary = f"bool_and({dated}), avg({marked}::INT), avg({separated}::INT), min(cell) FILTER ({separated})"
    [(dates, marked_share, separated_share, example)] = db.sql(f"SELECT {summary} FROM {cells}").fetchall()
    # In "Portland, OR" or "1,000", what comes first never comes later. In a list, a name may be anywhere.
    parts = "[lower(trim(one)) FOR one IN regexp_split_to_array(cell, '[,;]') IF regexp_matches(one, '\\pL')]"
    movable = f"SELECT {parts}[1] FROM {cells} INTERSECT SELECT unnest({parts}[2:]) FROM {cells}"
    if example and (marked_share > 0.02 or (separated_share > 0.1 and db.sql(movable).fetchall())):
        raise ReelfuseError(
            f"Column '{column}' holds lists, such as '{example[:60]}'. Name it in its dataset's `lists`."
        )
    return "TIMESTAMP" if dates else kind


def _value(column: str, kind: str, takes: Takes) -> str:
    name, listed = identifier(column), kind.endswith("]")
    opaque = kind.startswith(("STRUCT", "MAP", "BLOB", "UNION")) or "][" in kind
    if takes == "text" and kind == "VARCHAR[]":
        return f"array_to_string({name}, ', ')"
    if opaque or (listed and takes != "values") or (takes == "files" and kind != "VARCHAR"):
        raise ReelfuseError(f"Column '{column}' holds {kind}, not {WANTED[takes]}.")
    if takes == "values" and listed and kind.startswith(("FLOAT", "DOUBLE")):
        raise ReelfuseError(f"Column '{column}' holds vectors. Encoder `import` takes those from their file.")
    if takes == "values" and kind.startswith(("DATE", "TIMESTAMP")) and not listed:
        return f"{{'epoch': epoch(try_cast({name} AS TIMESTAMP))}}"
    if takes == "keys" and kind in ("FLOAT", "DOUBLE"):
        return f"regexp_replace({name}::VARCHAR, '[.]0$', '')"
    return name
