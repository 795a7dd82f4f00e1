"""Parts: the Parquet files that hold (hash, vector)."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from store.errors import ReelfuseError
from store.manifest import VectorSet

Vectors = NDArray[np.float32]

# Floats do not compress, and skipping the attempt makes them several times faster to load.
PARQUET_OPTIONS = {"compression": "none", "use_dictionary": False, "write_statistics": False}
ROW_GROUP = 4096


def write(path: Path, hashes: Sequence[str], vectors: Vectors) -> None:
    column = pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel(), pa.float32()), vectors.shape[1])
    table = pa.table({"hash": pa.array(hashes, pa.string()), "vector": column})
    pq.write_table(table, path, row_group_size=ROW_GROUP, **PARQUET_OPTIONS)


def hashes(root: Path, vectors: VectorSet) -> pa.ChunkedArray:
    """Every hash of the set, in the order of `blocks`."""
    tables = [pq.ParquetFile(root / part.file).read(["hash"]) for part in vectors.parts]
    return pa.concat_tables(tables)["hash"]


def blocks(root: Path, vectors: VectorSet) -> Iterator[Vectors]:
    """Every vector of the set, a row group at a time."""
    for part in vectors.parts:
        with pq.ParquetFile(root / part.file) as file:
            for batch in file.iter_batches(ROW_GROUP, columns=["vector"]):
                yield batch["vector"].flatten().to_numpy().reshape(-1, vectors.width)


def gather(root: Path, vectors: VectorSet, wanted: pa.ChunkedArray) -> Vectors:
    """The vectors of these hashes, in this order."""
    found = pc.index_in(wanted, value_set=hashes(root, vectors).combine_chunks())
    if found.null_count:
        raise ReelfuseError(f"The store in {root} is damaged: {found.null_count} vectors are in no part.")
    positions = found.to_numpy()
    order = np.argsort(positions)
    positions = positions[order]
    matrix, start = np.empty((len(order), vectors.width), np.float32), 0
    for block in blocks(root, vectors):
        first, last = np.searchsorted(positions, [start, start + len(block)])
        matrix[order[first:last]] = block[positions[first:last] - start]
        start += len(block)
    return matrix
