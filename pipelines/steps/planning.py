"""Which inputs still need a vector, and what became of each row. DuckDB does it, in bounded memory."""

from pathlib import Path

import duckdb

from pipelines.media import Absent, BadInput
from pipelines.runtime.session import Item
from store import ReelfuseError
from store.hashing import hash_rows_sql
from store.quoting import parquet
from store.writer import Writer


def pending(db: duckdb.DuckDBPyConnection, writer: Writer, inputs: Path, fingerprint: str) -> Path:
    """(hash, value) of each distinct input that is in no part yet."""
    table = parquet(inputs)
    firsts = f"SELECT min(file_row_number) AS first, hash FROM {table} WHERE reason IS NULL GROUP BY hash"
    if (vectors := writer.manifest.vectors.get(fingerprint)) and vectors.parts:
        stored = parquet(writer.root / part.file for part in vectors.parts)
        firsts = f"FROM ({firsts}) ANTI JOIN (SELECT hash FROM {stored}) USING (hash)"
    wanted = f"file_row_number IN (SELECT first FROM ({firsts}))"
    return writer.write_query(db, f"SELECT hash, value FROM {table} WHERE {wanted}")


def sample(rows: str, size: int) -> list[Item]:
    """Of a table expression. A hash is as good as a random number, and the same in every run."""
    with duckdb.connect() as db:
        found = db.sql(f"SELECT hash, value FROM {rows} ORDER BY hash LIMIT {size}").fetchall()
    return list(map(Item._make, dict(found).items()))


def index(db: duckdb.DuckDBPyConnection, writer: Writer, inputs: Path, failures: dict[str, BadInput]) -> Path:
    """(id, hash, reason) of each input, in the dataset's order."""
    import pyarrow as pa

    schema = pa.schema({"hash": pa.string(), "cause": pa.string(), "absent": pa.bool_()})
    causes, absent = list(map(str, failures.values())), [isinstance(one, Absent) for one in failures.values()]
    db.register("failed", pa.table([list(failures), causes, absent], schema=schema))
    reason = "coalesce(reason, cause || coalesce(': ' || shown, ''))"
    rows = f"(SELECT *, file_row_number AS position FROM {parquet(inputs)})"
    present = f"{rows} LEFT JOIN failed USING (hash) WHERE absent IS NOT TRUE"
    return writer.write_query(db, f"SELECT id, hash, {reason} AS reason FROM {present} ORDER BY position")


def content_hash(db: duckdb.DuckDBPyConnection, index: Path) -> str:
    return db.sql(
        f"SELECT {hash_rows_sql('id', 'hash')} FROM {parquet(index)} WHERE reason IS NULL"
    ).fetchall()[0][0]


def count_or_fail(
    db: duckdb.DuckDBPyConnection, table: Path, absence: BadInput | None = None
) -> tuple[int, int]:
    """The sound and the failed rows. When most fail, the fault is elsewhere, and nothing is published."""
    [(rows, failed)] = db.sql(f"SELECT count(*), count(reason) FROM {parquet(table)}").fetchall()
    if not rows:
        raise ReelfuseError(f"No row has a vector. For the first, {absence}.")
    if 2 * failed > rows:
        [(count, (one, reason))] = db.sql(
            f"SELECT count(*), min((id, reason)) FROM {parquet(table)} WHERE reason NOT NULL "
            "GROUP BY split_part(reason, ': ', 1) ORDER BY 1 DESC LIMIT 1"
        ).fetchall()
        raise ReelfuseError(
            f"{failed:,} of {rows:,} rows failed, so nothing stored was changed. "
            f"The commonest cause, in {count:,} of them, is as for id '{one}': {reason}"
        )
    return rows - failed, failed
