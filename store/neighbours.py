"""Nearest neighbours by cosine: exactly, in one pass over the parts, or from an approximate index."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from store import parts
from store.entries import Form, VectorSet
from store.errors import ReelfuseError
from store.forms import Array
from store.quoting import identifier
from store.reader import Store

SCORE = "similarity"
# Under a filter the index is asked for this many times as many rows. If too few pass, the search is exact.
FILTERED_CANDIDATES = 20


def require_vectors(form: Form) -> None:
    if form.kind in ("tokens", "pixels"):
        raise ReelfuseError(f"Rows of {form.kind} have no similarity. Choose an embedding of vectors.")


def as_vectors(form: Form, rows: Any) -> Any:
    """Dense or sparse. A sequence counts as its mean."""
    require_vectors(form)
    return np.array([steps.mean(0) for steps in rows]) if form.kind == "sequence" else rows


def cosines(rows: Any, queries: Array) -> Array:
    """[rows, queries]. That of a vector of zeros is 0."""
    squares = np.einsum("ij,ij->i", rows, rows) if isinstance(rows, np.ndarray) else (rows * rows).sum(1)
    return rows @ queries.T / np.maximum(np.sqrt(squares)[:, None] * np.linalg.norm(queries, axis=1), 1e-30)


def scan(root: Path, vectors: VectorSet, hashes: pa.ChunkedArray, queries: Array) -> Array:
    """[hashes, queries]."""
    found = np.empty((len(hashes), len(queries)), np.float32)
    for places, rows in parts.stream(root, vectors, hashes):
        found[places] = cosines(as_vectors(vectors.form, rows), queries)
    return found


def combined(each: Mapping[str, pa.Table]) -> pa.Table:
    """From each embedding's (id, similarity). Several count as the mean of their standard scores.

    With plain cosines, the one in which they spread most would decide. A row that lacks one is average in it.
    """
    if len(each) == 1:
        return next(iter(each.values()))
    ids = pa.concat_tables(each.values())["id"].unique()
    columns, total = {}, np.zeros(len(ids))
    for name, table in each.items():
        columns[name] = table[SCORE].take(pc.index_in(ids, value_set=table["id"].combine_chunks()))
        values = columns[name].to_numpy()
        total += np.nan_to_num((values - np.nanmean(values)) / (np.nanstd(values) or 1))
    return pa.table({"id": ids, SCORE: total / len(each), **columns})


def vector(store: Store, name: str, item: str) -> Array:
    [row] = as_vectors(store.rows(name, [])[0].form, store.matrix(name, [item]))
    return row if isinstance(row, np.ndarray) else row.toarray()


def nearest(
    store: Store,
    queries: Mapping[str, Array],
    k: int = 10,
    where: str | None = None,
    exact: bool = False,
    besides: str | None = None,
    scored: tuple[str, Mapping[str, pa.Table]] | None = None,
) -> pa.Table:
    """The `k` rows nearest to a vector in each of some embeddings, with their dataset's columns.

    `besides` is an id to leave out. `scored` has a dataset, and (id, similarity) in more spaces of it.
    """
    dataset, more = scored or (store.dataset_of(queries), {})
    allowed = None
    if where:
        allowed = store.sql(f"FROM {identifier(dataset)}").filter(where).select("id").to_arrow_table()["id"]

    def best(scores: pa.Table) -> pa.Table:
        if besides is not None:
            scores = scores.filter(pc.field("id") != besides)
        if allowed is not None:
            scores = scores.filter(pc.is_in(scores["id"], value_set=allowed.combine_chunks()))
        return scores.take(pc.select_k_unstable(scores, k, [(SCORE, "descending"), ("id", "ascending")]))

    found = None
    if not exact and len(queries) == 1 and not more:
        [(name, query)] = queries.items()
        found = _approximately(store, name, query, (k + 1) * (FILTERED_CANDIDATES if where else 1))
    if found is None or len(found := best(found)) < k:
        found = best(
            combined({name: _exactly(store, name, query) for name, query in queries.items()} | dict(more))
        )
    ids = found["id"].to_pylist()
    rows = store.sql(
        f"FROM {identifier(dataset)} WHERE id IN (SELECT unnest(?::VARCHAR[]))", [ids]
    ).to_arrow_table()
    rows = rows.take(pc.index_in(found["id"], value_set=rows["id"].combine_chunks())).drop_columns("id")
    names = [name + "_" * (name in found.column_names) for name in rows.column_names]
    return pa.table([*found.columns, *rows.columns], [*found.column_names, *names])


def _exactly(store: Store, name: str, query: Array) -> pa.Table:
    vectors, rows = store.rows(entry := store.manifest.embedding(name), None)
    query = _checked(name, vectors.form, query)
    if mapped := store.flat(entry):
        found = mapped[0] @ query / np.maximum(mapped[1] * np.linalg.norm(query), 1e-30)
    else:
        found = scan(store.root, vectors, rows["hash"], query[None])[:, 0]
    return pa.table({"id": rows["id"], SCORE: found})


def _approximately(store: Store, name: str, query: Array, count: int) -> pa.Table | None:
    if not (index := (embedding := store.manifest.embedding(name)).approximate):
        return None
    from store.approximate import candidates

    vectors, rows = store.rows(embedding, None)
    return candidates(store.root, index, rows, _checked(name, vectors.form, query), count)


def _checked(name: str, form: Form, query: Any) -> Array:
    if (query := np.asarray(query, np.float32)).shape != (form.width,) or not np.isfinite(query).all():
        raise ReelfuseError(
            f"A query of '{name}' must be {form.width:,} finite values; this one is {query.shape}."
        )
    return query
