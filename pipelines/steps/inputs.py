"""An embedding's inputs: each row's text or file, known by its content hash. All of it streams."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb
from tqdm import tqdm

from pipelines.media import downloads
from pipelines.media.files import MAX_BYTES, Located, Locator, explain, shown
from pipelines.media.hashes import MISSING
from pipelines.steps.step import GONE
from store import ReelfuseError
from store.hashing import hash_bytes, hash_set, hash_text_sql
from store.quoting import identifier, parquet
from store.writer import Writer

BATCH = 2048
MAX_CHARACTERS = 1_000_000
COLUMNS = ["id", "shown", "value", "hash", "reason"]
"""The encoder gets `value`, a failure names `shown`, and a row with a `reason` has already failed."""


def stream(query: str, db: duckdb.DuckDBPyConnection) -> Iterator[list[tuple[Any, ...]]]:
    with closing(db.cursor()) as cursor:
        cursor.execute(query)
        while rows := cursor.fetchmany(BATCH):
            yield rows


def cells(db: duckdb.DuckDBPyConnection, dataset: Path, column: str, takes: str) -> str:
    """A query for (id, cell). A blank cell is an absent modality, and its row is left out."""
    name = identifier(column)
    kind = str(db.sql(f"SELECT {name} FROM {parquet(dataset)}").types[0])
    if takes == "text" and kind == "VARCHAR[]":
        name = f"array_to_string({name}, ', ')"
    elif kind != "VARCHAR" and (
        takes == "files" or kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "BLOB"))
    ):
        raise ReelfuseError(
            f"Column '{column}' holds {kind}, not {'text' if takes == 'text' else 'paths or URLs'}."
        )
    cell = (
        f"trim({name}::VARCHAR, ' ' || chr(9) || chr(10) || chr(13) || chr(160) || chr(8203) || chr(12288))"
    )
    return f"SELECT id, {cell} AS cell FROM {parquet(dataset)} WHERE {cell} <> ''"


def of_texts(db: duckdb.DuckDBPyConnection, writer: Writer, query: str) -> Path:
    reason = f"CASE WHEN length(cell) > {MAX_CHARACTERS} THEN 'longer than {MAX_CHARACTERS:,} characters' END"
    selected = (
        f"id, NULL::VARCHAR AS shown, cell AS value, {hash_text_sql('cell')} AS hash, {reason} AS reason"
    )
    return writer.write_query(db, f"SELECT {selected} FROM ({query}) AS cells")


def of_files(
    db: duckdb.DuckDBPyConnection, writer: Writer, query: str, locator: Locator, unfetched: dict[str, str]
) -> tuple[Path, str]:
    """The table of inputs, and `files_version` of the very files in it."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    draft, schema = writer.draft(), pa.schema(dict.fromkeys(COLUMNS, pa.string()))

    def recorded() -> Iterator[list[tuple[str, str, Located]]]:
        with pq.ParquetWriter(draft, schema) as out:
            for batch in _located(db, query, locator):
                rows = [
                    (
                        one,
                        shown(cell),
                        path,
                        key,
                        explain(unfetched[cell], cell) if reason and cell in unfetched else reason,
                    )
                    for one, cell, (path, key, reason) in batch
                ]
                out.write_table(pa.table(list(zip(*rows, strict=True)), schema=schema))
                yield batch

    return draft, _version(recorded())


def files_version(db: duckdb.DuckDBPyConnection, query: str, locator: Locator) -> str:
    """One hash of which file each row has, or `GONE` if most are missing."""
    return _version(_located(db, query, locator))


def fetch(
    db: duckdb.DuckDBPyConnection, query: str, root: Path, allow_private: bool, refresh: bool
) -> dict[str, str]:
    """Download the URLs that the store lacks, or all. Returns those to try again, with why."""

    def urls() -> Iterator[str]:
        for rows in stream(f"SELECT DISTINCT cell FROM ({query}) WHERE cell ILIKE 'http%'", db):
            yield from (
                u for (u,) in rows if downloads.is_url(u) and (refresh or not downloads.is_settled(root, u))
            )

    if not (total := sum(1 for _ in urls())):
        return {}
    results = downloads.fetch_all(root, urls(), MAX_BYTES, allow_private)
    return {
        url: why
        for url, why in tqdm(results, "downloading", total, unit=" files", leave=False, disable=None)
        if why
    }


def _located(
    db: duckdb.DuckDBPyConnection, query: str, locator: Locator
) -> Iterator[list[tuple[str, str, Located]]]:
    for rows in stream(query, db):
        found = locator.locate([cell for _, cell in rows])
        yield [(one, cell, located) for (one, cell), located in zip(rows, found, strict=True)]


def _version(batches: Iterator[list[tuple[str, str, Located]]]) -> str:
    sums, rows, missing = [], 0, 0
    for batch in batches:
        sums.append(
            hash_set(hash_bytes(f"{one} {file.hash or file.reason}".encode()) for one, _, file in batch)
        )
        rows += len(batch)
        missing += sum((file.reason or "").startswith(MISSING) for *_, file in batch)
    return GONE if 2 * missing > rows else hash_set(sums)
