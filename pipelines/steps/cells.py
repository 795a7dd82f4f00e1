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
    kinds = db.sql(f"SELECT {', '.join(map(identifier, columns))} FROM {parquet(dataset)}").types
    values = [_value(column, str(kind), takes) for column, kind in zip(columns, kinds, strict=True)]
    if takes == "values":
        for column in (column for column, kind in zip(columns, kinds, strict=True) if str(kind) == "VARCHAR"):
            _refuse_joined_lists(db, dataset, column)
        fields = ", ".join(f"{literal(name)}: {value}" for name, value in zip(columns, values, strict=True))
        filled = " OR ".join(f"{identifier(name)}::VARCHAR NOT IN ('', '[]')" for name in columns)
        return f"SELECT id, to_json({{{fields}}})::VARCHAR AS cell FROM {parquet(dataset)} WHERE {filled}"
    trimmed = [_trimmed(f"{value}::VARCHAR") for value in values]
    cell = f"concat_ws(' ', {', '.join(trimmed)})"
    return f"FROM (SELECT id, {cell} AS cell FROM {parquet(dataset)}) WHERE cell <> ''"


def _trimmed(text: str) -> str:
    """Null if blank. DuckDB trims these characters slowly, and few cells have any to trim."""
    codes = tuple(map(ord, BLANKS))
    padded = f"unicode({text}) IN {codes} OR unicode(right({text}, 1)) IN {codes}"
    return f"nullif(CASE WHEN {padded} THEN trim({text}, {literal(BLANKS)}) ELSE {text} END, '')"


def _refuse_joined_lists(db: duckdb.DuckDBPyConnection, dataset: Path, column: str) -> None:
    """Each would pass for one category or one name."""
    name = identifier(column)
    joined = f"SELECT {name} FROM {parquet(dataset)} WHERE {name} LIKE '%|%' OR {name} LIKE '[%]' LIMIT 1"
    for (value,) in db.sql(joined).fetchall():
        raise ReelfuseError(
            f"Column '{column}' holds lists, such as '{value[:60]}'. Name it in its dataset's `lists`."
        )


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
        return f"{{'epoch': epoch({name})}}"
    if takes == "keys" and kind in ("FLOAT", "DOUBLE"):
        return f"CASE WHEN {name} = trunc({name}) THEN {name}::HUGEINT::VARCHAR ELSE {name}::VARCHAR END"
    return name
