"""An embedding's rows in two dimensions, each with its nearest neighbours. Kept in the store's cache."""

import heapq
from typing import Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from store import ReelfuseError, Store
from store.atomic import replacing
from store.hashing import hash_bytes, hash_values

IMPLEMENTATION = 1
MAX_ROWS = 20_000
MAX_VALUES = 2**27
"""Of a dense matrix, so that very wide vectors take no longer and no more memory."""
MIN_ROWS = 3
NEIGHBOURS = 20
PERPLEXITY = 20
THREADED_ROWS = 2_000
"""With fewer, threads gain little, and on a busy machine they spend most of their time waiting."""
NARROW = 8
"""Up to this width a vector is a few measurements, whose length matters as much as its direction."""


def projection(store: Store, name: str) -> pa.Table:
    """(id, __row, __x, __y, __neighbors), under names that the viewer hides. Places are from −1 to 1."""
    entry = store.manifest.embedding(name)
    key = hash_values(IMPLEMENTATION, MAX_ROWS, entry.fingerprint, entry.file)
    path = store.root / ".cache" / "maps" / name / f"{key}.parquet"
    if not path.exists():
        table = _project(store, name)
        for earlier in path.parent.glob("*.parquet"):
            earlier.unlink(missing_ok=True)
        with replacing(path) as draft:
            pq.write_table(table, draft)
    return pq.ParquetFile(path).read()


def _project(store: Store, name: str) -> pa.Table:
    from sklearn.manifold import TSNE
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import minmax_scale
    from threadpoolctl import threadpool_limits

    ids = _sample(store, name)
    if len(ids) < MIN_ROWS:
        raise ReelfuseError(f"A map needs {MIN_ROWS} vectors, and '{name}' has {len(ids)}.")
    click.echo(f"Laying out {len(ids):,} rows. The next start will not need to.")
    values, by_cosine = _vectors(store, name, ids)
    # t-SNE reads three neighbours for each unit of perplexity, and two more.
    search = NearestNeighbors(n_neighbors=min(3 * PERPLEXITY + 2, len(ids)), algorithm="brute").fit(values)
    graph = search.kneighbors_graph(values, mode="distance")
    perplexity = min(PERPLEXITY, len(ids) / 4)
    layout = TSNE(
        perplexity=perplexity, metric="precomputed", init="random", max_iter=600, angle=0.7, random_state=0
    )
    with threadpool_limits(1 if len(ids) < THREADED_ROWS else None):
        x, y = minmax_scale(layout.fit_transform(graph.copy()), (-1, 1)).T
    nearest = graph.indices.reshape(len(ids), -1)
    distances = graph.data.reshape(len(ids), -1)
    distances = distances**2 / 2 if by_cosine else distances
    neighbours = []
    for row in range(len(ids)):
        others = np.flatnonzero(nearest[row] != row)[:NEIGHBOURS]
        neighbours.append({"ids": nearest[row, others].astype(np.int32), "distances": distances[row, others]})
    rows = np.arange(len(ids), dtype=np.int32)
    return pa.table({"id": ids, "__row": rows, "__x": x, "__y": y, "__neighbors": neighbours})


def _sample(store: Store, name: str) -> list[str]:
    """By a hash of the id, so that embeddings of one dataset show the same rows."""
    manifest = store.manifest
    form = manifest.vectors[manifest.embedding(name).fingerprint].form
    limit = min(MAX_ROWS, MAX_VALUES // form.width) if form.kind in ("dense", "sequence") else MAX_ROWS
    return sorted(heapq.nsmallest(limit, store.ids(name), key=lambda one: hash_bytes(one.encode())))


def _vectors(store: Store, name: str, ids: list[str]) -> tuple[Any, bool]:
    """A vector for each id, and whether they were brought to length 1."""
    from fusion.scaling import unit_rows
    from fusion.stored import inputs

    values = inputs(store, {name: store.manifest.embedding(name)}, ids).values(name)
    if values.shape[1] <= NARROW:
        return values, False
    values = unit_rows(values)
    return values if isinstance(values, np.ndarray) else values.tocsr(), True
