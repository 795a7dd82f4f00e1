"""An embedding's inputs: each row's text, file or vector, known by its content hash. All of it streams."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
from tqdm import tqdm

from fusion import stored
from pipelines.media import MAX_BYTES, downloads
from pipelines.media.files import Located, Locator, explain, shown
from pipelines.media.hashes import MISSING
from pipelines.runtime.session import Item
from pipelines.steps.step import GONE
from store import Store
from store.entries import Index, VectorSet
from store.hashing import hash_bytes, hash_set, hash_text_sql
from store.quoting import parquet
from store.writer import Writer

BATCH = 2048
MAX_CHARACTERS = 1_000_000
COLUMNS = ["id", "shown", "value", "hash", "reason"]
"""The encoder gets `value`, a failure names `shown`, and a row with a `reason` has already failed."""


class Cells(NamedTuple):
    table: Path
    files_version: str
    unfetched: dict[str, str]
    """The URLs to try again, with why."""


def stream(query: str, db: duckdb.DuckDBPyConnection) -> Iterator[list[tuple[Any, ...]]]:
    with closing(db.cursor()) as cursor:
        cursor.execute(query)
        while rows := cursor.fetchmany(BATCH):
            yield rows


def items(table: Path) -> Iterator[Item]:
    import pyarrow.parquet as pq

    for batch in pq.ParquetFile(table).iter_batches(512, columns=["hash", "value"]):
        yield from map(Item, *(column.to_numpy(zero_copy_only=False) for column in batch))


def stored_items(root: Path, vectors: VectorSet, table: Path) -> Iterator[Item]:
    """The table's hashes, each with its row in `vectors`."""
    import pyarrow.parquet as pq

    from store import parts

    hashes = pq.ParquetFile(table).read(["hash"])["hash"]
    for places, rows in parts.stream(root, vectors, hashes):
        yield from map(Item, hashes.take(places).to_pylist(), rows)


def joined_items(store: Store, indexes: Mapping[str, Index], table: Path) -> Iterator[Item]:
    """The table's hashes, each with the one row of `Inputs` whose id is its value."""
    hashes, ids = zip(*items(table), strict=True)
    x = stored.inputs(store, indexes, ids)
    return (Item(key, x.take(slice(row, row + 1))) for row, key in enumerate(hashes))


def of_ids(writer: Writer, ids: list[str]) -> str:
    """A table expression with the one column `id`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"id": pa.array(ids, pa.string())}), draft := writer.draft())
    return f"{parquet(draft)} AS ids"


def of_vectors(writer: Writer, source: Index, keep_failures: bool) -> Path:
    selected = "id, NULL::VARCHAR AS shown, hash AS value, hash, reason"
    rows = f"SELECT {selected} FROM {parquet(writer.root / source.file)}"
    with duckdb.connect() as db:
        return writer.write_query(db, rows if keep_failures else f"{rows} WHERE reason IS NULL")


def of_several(writer: Writer, indexes: Mapping[str, Index], withheld: list[str]) -> Path:
    """A table of inputs, in which a row's hash is that of all the hashes that it has."""
    each = " UNION ALL ".join(
        f"SELECT id, '{number}' || hash AS part FROM {parquet(writer.root / index.file)} WHERE reason IS NULL"
        for number, index in enumerate(indexes.values())
    )
    joined = hash_text_sql("string_agg(part ORDER BY part)")
    selected = f"id, NULL::VARCHAR AS shown, id AS value, {joined} AS hash, NULL::VARCHAR AS reason"
    wanted = f"({each}) ANTI JOIN {of_ids(writer, withheld)} USING (id)"
    with duckdb.connect() as db:
        return writer.write_query(db, f"SELECT {selected} FROM {wanted} GROUP BY id ORDER BY id")


def of_cells(
    db: duckdb.DuckDBPyConnection,
    writer: Writer,
    query: str,
    locator: Locator | None,
    allow_private: bool,
    refresh: bool = False,
) -> Cells:
    """`query` gives (id, cell). With a `locator` the cells are files or URLs, and without one texts."""
    if not locator:
        return Cells(_of_texts(db, writer, query), "", {})
    unfetched = _fetch(db, query, writer.root, allow_private, refresh)
    return Cells(*_of_files(db, writer, query, locator, unfetched), unfetched)


def _of_texts(db: duckdb.DuckDBPyConnection, writer: Writer, query: str) -> Path:
    reason = f"CASE WHEN length(cell) > {MAX_CHARACTERS} THEN 'longer than {MAX_CHARACTERS:,} characters' END"
    selected = (
        f"id, NULL::VARCHAR AS shown, cell AS value, {hash_text_sql('cell')} AS hash, {reason} AS reason"
    )
    return writer.write_query(db, f"SELECT {selected} FROM ({query}) AS cells")


def _of_files(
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


def _fetch(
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
