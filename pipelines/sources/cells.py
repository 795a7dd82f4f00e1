"""SQL over a source's raw cells, the first row in which one is wrong, and how many a row may have."""

import duckdb

from pipelines.sources.reading import ROW
from store import ReelfuseError

MAX_COLUMNS = 2_000


def first(db: duckdb.DuckDBPyConnection, raw: str, value: str, condition: str) -> tuple[int, str] | None:
    rows = db.sql(
        f"SELECT {ROW}, {value}::VARCHAR FROM {raw} WHERE {condition} ORDER BY 1 LIMIT 1"
    ).fetchall()
    return (rows[0][0], rows[0][1]) if rows else None


def trimmed(value: str) -> str:
    return f"nullif(trim({value}::VARCHAR), '')"


def as_text(value: str, kind: str) -> str:
    # A data frame turns a column of whole numbers into floats at its first gap.
    return f"regexp_replace({value}::VARCHAR, '\\.0$', '')" if kind in ("FLOAT", "DOUBLE") else trimmed(value)


def first_repeat(db: duckdb.DuckDBPyConnection, raw: str, value: str) -> tuple[str, str] | None:
    """The value, and the end of a sentence about it."""
    repeats = f"SELECT {value}, min({ROW}, 2) FROM {raw} GROUP BY 1 HAVING count(*) > 1 ORDER BY 2 LIMIT 1"
    for repeated, (earlier, later) in db.sql(repeats).fetchall():
        return repeated, f"is in row {earlier} and again in row {later}"
    return None


def refuse_if_wide(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ReelfuseError(
            f"It has {columns:,} columns, and may have {MAX_COLUMNS:,}. For vectors, use encoder `import`."
        )
