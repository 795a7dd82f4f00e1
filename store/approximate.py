"""An approximate index of an embedding: USearch's HNSW graph, keyed by the rows' content hashes."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from tqdm import tqdm
from usearch.index import Index as Graph

from store import neighbours, parts
from store.entries import Approximate, Embedding, Index, VectorSet
from store.errors import ReelfuseError
from store.forms import Array
from store.writer import Writer

RECALL, NEIGHBOURS, QUERIES = 0.98, 10, 100
EFFORTS = (64, 128, 256, 512, 1024, 2048)
KEY_DIGITS = 15


def update(writer: Writer, index: Index, earlier: Embedding | None) -> Approximate:
    """Add what is new and drop what is gone, and find the least effort that reaches `RECALL`."""
    root, vectors = writer.root, writer.manifest.vectors[index.fingerprint]
    if vectors.form.kind not in ("dense", "sequence"):
        raise ReelfuseError(f"An `index` takes dense vectors, and these are {vectors.form.kind}. Remove it.")
    rows = pq.ParquetFile(root / index.file).read()
    hashes = pa.chunked_array([rows.filter(rows["reason"].is_null())["hash"].unique().sort()])
    keys, graph = _keys(hashes), Graph(ndim=vectors.form.width, metric="cos", dtype="f16")
    if earlier and earlier.approximate and earlier.fingerprint == index.fingerprint:
        graph.load(root / earlier.approximate.file)
    known = np.asarray(graph.keys, np.uint64) if len(graph) else np.zeros(0, np.uint64)
    if len(gone := np.setdiff1d(known, keys)):
        graph.remove(gone)
    new = np.flatnonzero(~np.isin(keys, known))
    with tqdm(desc="indexing", total=len(new), unit=" rows", leave=False, disable=None) as bar:
        for places, block in parts.stream(root, vectors, hashes.take(new)):
            graph.add(keys[new[places]], _unit(neighbours.as_vectors(vectors.form, block)))
            bar.update(len(places))
    effort, recall = _measured(graph, root, vectors, hashes, keys)
    graph.save(draft := writer.draft(".usearch"))
    return Approximate(file=writer.keep(draft, f"indexes/{index.fingerprint}"), effort=effort, recall=recall)


def candidates(root: Path, approximate: Approximate, rows: pa.Table, query: Array, count: int) -> pa.Table:
    """(id, similarity) of about the `count` nearest. `rows` has each row's id and hash."""
    graph: Any = Graph.restore(root / approximate.file, view=True, enable_key_lookups=False)
    graph.expansion_search = max(approximate.effort, count)
    found = graph.search(_unit(query[None])[0], count)
    starts = pa.array([f"{key:0{KEY_DIGITS}x}" for key in found.keys.tolist()], pa.string())
    places = pc.index_in(pc.utf8_slice_codeunits(rows["hash"], 0, KEY_DIGITS), value_set=starts)
    similarities = pa.array(1 - found.distances).take(places.drop_null())
    return pa.table({"id": rows["id"].filter(places.is_valid()), neighbours.SCORE: similarities})


def _keys(hashes: pa.ChunkedArray) -> Array:
    return np.array([int(one[:KEY_DIGITS], 16) for one in hashes.to_pylist()], np.uint64)


def _unit(rows: Array) -> Array:
    """Half precision holds no value above 65,504."""
    return (rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)).astype(np.float32)


def _measured(
    graph: Any, root: Path, vectors: VectorSet, hashes: pa.ChunkedArray, keys: Array
) -> tuple[int, float]:
    """The hashes are sorted, so the first are a random sample. A query's own row is not counted."""
    queries = neighbours.as_vectors(vectors.form, parts.gather(root, vectors, hashes[:QUERIES]))
    exact, count = neighbours.scan(root, vectors, hashes, queries).T, min(NEIGHBOURS + 1, len(keys))
    least = np.partition(exact, -count, 1)[:, -count] - 1e-6
    for effort in EFFORTS:
        graph.expansion_search = effort
        found = [np.searchsorted(keys, graph.search(query, count).keys) for query in _unit(queries)]
        hits = sum(int((exact[n, rows[rows != n]] >= least[n]).sum()) for n, rows in enumerate(found))
        if (recall := min(1, hits / (len(queries) * (count - 1))) if count > 1 else 1) >= RECALL:
            break
    return effort, round(recall, 3)
