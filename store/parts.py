"""Parts: the Parquet files that hold (hash, vector)."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from store import forms
from store.entries import VectorSet
from store.errors import VERIFY, ReelfuseError
from store.forms import Array

# Floats do not compress, and skipping the attempt makes them several times faster to load.
PARQUET_OPTIONS = {"compression": "none", "use_dictionary": False, "write_statistics": False}
GROUP_ROWS = 4096
GROUP_BYTES = 32 * 2**20


def write(path: Path, hashes: Sequence[str], column: pa.Array) -> None:
    table = pa.table({"hash": pa.array(hashes, pa.string()), "vector": column})
    rows = min(GROUP_ROWS, max(1, GROUP_BYTES * len(column) // column.nbytes))
    pq.write_table(table, path, row_group_size=rows, write_page_checksum=True, **PARQUET_OPTIONS)


def hashes(root: Path, vectors: VectorSet) -> pa.ChunkedArray:
    """Every hash of the set, in the order of `blocks`."""
    chunks = []
    for part in vectors.parts:
        with _opened(root / part.file) as file:
            chunks += file.read(["hash"])["hash"].chunks
    return pa.chunked_array(chunks, pa.string())


def blocks(root: Path, vectors: VectorSet, wanted: Array | None = None) -> Iterator[tuple[Array, pa.Array]]:
    """Positions in the set, with their rows, a row group at a time. `wanted` is sorted positions."""
    start = 0
    for part in vectors.parts:
        with _opened(root / part.file) as file:
            for group in range(file.num_row_groups):
                end = start + file.metadata.row_group(group).num_rows
                every = np.arange(start, end)
                here = every if wanted is None else wanted[slice(*np.searchsorted(wanted, [start, end]))]
                if len(here):
                    column = file.read_row_group(group, ["vector"])["vector"]
                    column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
                    yield here, column if np.array_equal(here, every) else column.take(here - start)
                start = end


def positions(root: Path, vectors: VectorSet, wanted: pa.ChunkedArray) -> Array:
    found = pc.index_in(wanted, value_set=hashes(root, vectors).combine_chunks())
    if found.null_count:
        raise ReelfuseError(
            f"The store in {root} is damaged: {found.null_count} vectors are in no part. {VERIFY}"
        )
    return found.to_numpy()


def stream(root: Path, vectors: VectorSet, wanted: pa.ChunkedArray) -> Iterator[tuple[Array, Any]]:
    """Places in `wanted`, with the rows of the hashes there, in the order in which they are stored."""
    found = positions(root, vectors, wanted)
    order, done = np.argsort(found, kind="stable"), 0
    for here, column in blocks(root, vectors, found[order]):
        yield order[done : done + len(here)], forms.from_arrow(vectors.form, column)
        done += len(here)


def gather(root: Path, vectors: VectorSet, wanted: pa.ChunkedArray) -> Any:
    """The rows of these hashes, in this order, as `forms.from_arrow` gives them."""
    form, found = vectors.form, stream(root, vectors, wanted)
    if form.kind in ("dense", "pixels"):
        matrix = np.empty((len(wanted), *form.shape), np.float32 if form.kind == "dense" else np.uint8)
        for places, rows in found:
            matrix[places] = rows
        return matrix
    if form.kind == "sparse":
        from scipy import sparse

        nothing = np.zeros(0, int), sparse.csr_array((0, form.width), dtype=np.float32)
        orders, matrices = zip(nothing, *found, strict=True)
        return sparse.vstack(matrices, "csr")[np.argsort(np.concatenate(orders))]
    by_place = {place: row for places, rows in found for place, row in zip(places, rows, strict=True)}
    return [by_place[place] for place in range(len(wanted))]


def column(
    root: Path, vectors: VectorSet, wanted: pa.ChunkedArray, places: pa.ChunkedArray
) -> pa.ChunkedArray:
    """The rows of the hashes at these places of `wanted`, in Arrow. A null place gives a null."""
    every = pa.chunked_array([rows for _, rows in blocks(root, vectors)])
    return every.take(pa.array(positions(root, vectors, wanted)).take(places))


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    """With its pages' checksums, so that an altered value is never trained on, or copied by `gc`."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            yield file
    except FileNotFoundError:
        raise ReelfuseError(f"{path} is gone, as after a `gc`. Ask for the vectors again.") from None
    except (OSError, pa.ArrowInvalid) as error:
        raise ReelfuseError(f"{path} cannot be read ({str(error).strip()}). {VERIFY}") from None
