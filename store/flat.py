"""A large embedding as one array on disk, in the order of its ids. It is a cache, made at the first use."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from store import forms, parts
from store.atomic import remove_abandoned_drafts, replacing
from store.entries import Embedding, Index, VectorSet
from store.forms import Array
from store.hashing import hash_values
from store.manifest import Manifest

FOLDER = ".cache/flat"
LEAST_BYTES = 32 * 2**20


def mapped(
    root: Path, manifest: Manifest, entry: Embedding, hashes: Callable[[], pa.ChunkedArray]
) -> tuple[Array, Array] | None:
    """The rows and their lengths. Writing to them changes no file.

    None for an embedding that is small or not of plain vectors, or if the disk cannot take it.
    """
    vectors, paths = manifest.vectors[entry.fingerprint], _paths(root, manifest, entry)
    size = 4 * entry.rows * vectors.form.width
    if vectors.form.kind == "dense" and size >= LEAST_BYTES:
        with suppress(OSError):
            if not all(path.exists() for path in paths) and shutil.disk_usage(root).free > 2 * size:
                collect(root, manifest)
                _write(root, vectors, hashes(), *paths)
            rows, lengths = (np.load(path, "c").view(np.ndarray) for path in paths)
            return rows, lengths
    return None


def as_table(ids: pa.ChunkedArray, rows: Array) -> pa.Table:
    """An embedding's view, without a copy. In batches, since DuckDB gives each to one thread."""
    starts = range(0, len(rows), parts.GROUP_ROWS)
    vectors = [forms.fixed_lists(rows[start : start + parts.GROUP_ROWS]) for start in starts]
    return pa.table({"id": ids, "vector": pa.chunked_array(vectors)})


def collect(root: Path, manifest: Manifest) -> None:
    current = {path for one in manifest.embeddings.values() for path in _paths(root, manifest, one)}
    for path in set((root / FOLDER).glob(f"{'[0-9a-f]' * 32}-*.npy")) - current:
        path.unlink(missing_ok=True)
    remove_abandoned_drafts(root / FOLDER)


def _paths(root: Path, manifest: Manifest, index: Index) -> list[Path]:
    """Named after the parts too, since a row that was made again may differ in its last digits."""
    key = hash_values(index.file, [part.file for part in manifest.vectors[index.fingerprint].parts])
    return [root / FOLDER / f"{key}-{what}.npy" for what in ("rows", "lengths")]


def _write(root: Path, vectors: VectorSet, hashes: pa.ChunkedArray, rows_at: Path, lengths_at: Path) -> None:
    with replacing(lengths_at) as second, replacing(rows_at) as first, second.open("wb") as file:
        rows = np.lib.format.open_memmap(first, "w+", np.float32, (len(hashes), vectors.form.width))
        lengths = np.empty(len(hashes), np.float32)
        for places, block in parts.stream(root, vectors, hashes):
            rows[places], lengths[places] = block, np.sqrt(np.einsum("ij,ij->i", block, block))
        np.save(file, lengths)
