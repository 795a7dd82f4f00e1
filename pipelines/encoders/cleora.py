"""Encoder `cleora` (Rychalska et al., 2021): random vectors, averaged over each item's neighbours."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from pipelines.encoders.encoder import Context, Encoder, Takes
from pipelines.encoders.keys import plain, spelling_of
from pipelines.media import Absent
from pipelines.runtime.session import Array, Item, Results, Session
from store import ReelfuseError
from store.hashing import hash_bytes, hash_rows_sql
from store.quoting import identifier, parquet

UNLINKED = Absent("nothing links it to another item, or its id is not among the interactions")
COLUMNS_AT_ONCE = 128


class Graph(NamedTuple):
    items: list[Any]
    memberships: Any
    """Sparse [items, groups]. A group is one user's items, or those that one name is listed in."""


class Cleora(Encoder):
    """It has to see every row of every split. It sees no label."""

    name = "cleora"

    over: str | None = None
    """A dataset with a row for each interaction. Without it, the graph comes from `column`."""
    item: str = "movie_id"
    by: str = "user_id"
    dimensions: int = Field(1024, ge=2, le=8192)
    iterations: int = Field(1, ge=1, le=100)
    seed: int = Field(0, ge=0)

    @property
    def takes(self) -> Takes:
        return "keys" if self.over else "values"

    @property
    def reads(self) -> list[str]:
        return [f"{self.over}.{self.item}", f"{self.over}.{self.by}"] if self.over else []

    def identity(self, context: Context) -> dict[str, Any]:
        graph = [context.store.manifest.version_of(reference) for reference in self.reads]
        if not self.over:
            rows = f"SELECT {hash_rows_sql('id', 'hash')} FROM {parquet(context.inputs)}"
            graph = list(context.store.sql(rows).fetchall()[0])
        return super().identity(context) | {"graph": graph, "transductive": True}

    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        if self.over:
            item, by = identifier(self.item), identifier(self.by)
            graph = _graph(context, f"SELECT {item} AS item, {by} AS name FROM {identifier(self.over)}")
            row_of = {str(one): row for row, one in enumerate(graph.items)}
            spelling = spelling_of(graph.items)
        else:
            graph, row_of, spelling = *_from_lists(context), str
        return [Session(partial(_encode, self.propagate(graph), lambda key: row_of.get(spelling(key))))]

    def start(self, items: list[Any]) -> Array:
        """Each item's first vector follows from its name alone."""
        vectors = np.empty((len(items), self.dimensions), np.float32)
        for row, item in enumerate(items):
            chance = np.random.default_rng([self.seed, int(hash_bytes(str(item).encode()), 16)])
            vectors[row] = chance.uniform(-1, 1, self.dimensions)
        return vectors

    def propagate(self, graph: Graph) -> Array:
        """Each pair in a group of k is linked with weight 1/k², as in the authors' code.

        Summing through the groups gives that without ever listing the pairs.
        """
        members = graph.memberships
        weighted = (members.multiply(members.sum(0) ** np.float32(-2))).T.tocsr()
        vectors = self.start(graph.items)
        for _ in range(self.iterations):
            for first in range(0, self.dimensions, COLUMNS_AT_ONCE):
                some = vectors[:, first : first + COLUMNS_AT_ONCE]
                some[:] = members @ (weighted @ some)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


def _graph(context: Context, links: str) -> Graph:
    """`links` is a query for (item, name). A group of one links nothing, and would drown out the rest."""
    from scipy.sparse import csr_array

    distinct = f"SELECT DISTINCT item, name FROM ({links}) WHERE item NOT NULL AND name NOT NULL"
    linking = f"FROM ({distinct}) QUALIFY count(*) OVER (PARTITION BY name) > 1"
    table = context.store.sql(
        f"SELECT item, list(name ORDER BY name) FROM ({linking}) GROUP BY item ORDER BY item"
    ).to_arrow_table()
    if not table.num_rows:
        raise ReelfuseError("No two items have anything in common, so there is no graph to embed.")
    names = table[1].combine_chunks()
    groups = names.flatten().dictionary_encode().indices.to_numpy()
    return Graph(
        list(map(plain, table[0].to_pylist())),
        csr_array((np.ones(len(groups), np.float32), groups, names.offsets.to_numpy())),
    )


def _from_lists(context: Context) -> tuple[Graph, dict[str, int]]:
    """Rows with the same lists have the same neighbours, and so the same vector."""
    rows = f"SELECT id, value FROM {parquet(context.inputs)}"
    single = "[one ->> '$' FOR one IN json_extract(value, '$.*') IF json_type(one) <> 'ARRAY']"
    names = f"list_concat(json_extract_string(value, '$.*[*]'), {single})"
    graph = _graph(
        context, f"SELECT id AS item, nullif(lower(trim(unnest({names}))), '') AS name FROM ({rows})"
    )
    values = dict(context.store.sql(rows).fetchall())
    return graph, {values[one]: row for row, one in enumerate(graph.items)}


def _encode(vectors: Array, row_of: Callable[[str], int | None], items: Iterable[Item]) -> Results:
    for key, value in items:
        yield key, UNLINKED if (row := row_of(value)) is None else vectors[row]
