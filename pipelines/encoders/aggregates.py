"""Encoders `sum` and `mean`: a row's vector from those of its items, as a user's from their films."""

from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from fusion.scaling import dense
from pipelines.encoders.encoder import Context, Encoder, Takes
from pipelines.encoders.keys import plain, spelling_of
from pipelines.encoders.sketch import CODE_WIDTH
from pipelines.media import Absent
from pipelines.runtime.session import Item, Results, Session
from store import ReelfuseError, Store
from store.quoting import identifier

NO_ITEMS = Absent("none of its interactions is with an item that has a vector. Check `by`, `item` and `key`")


class Sum(Encoder):
    """Scaled to unit length, or for a sketch each of its codes is, so that the number of items is moot."""

    name = "sum"
    averages: ClassVar[bool] = False

    source: str = Field(alias="from")
    over: str
    item: str = "movie_id"
    by: str = "user_id"
    key: str = "id"
    """The column of the items' own dataset that `item` matches."""

    @property
    def takes(self) -> Takes:
        return "keys"

    @property
    def title(self) -> str:
        return f"the {self.name} of its {self.source}"

    @property
    def reads(self) -> list[str]:
        return [self.source, f"{self.over}.{self.item}", f"{self.over}.{self.by}"]

    def identity(self, context: Context) -> dict[str, Any]:
        manifest = context.store.manifest
        keys = f"{manifest.embeddings[self.source].dataset}.{self.key}"
        return super().identity(context) | {
            "reads": [manifest.version_of(one) for one in [*self.reads, keys]]
        }

    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        return [Session(partial(self._encode, context.store), zero_is_sound=True)]

    def _encode(self, store: Store, items: Iterable[Item]) -> Results:
        from scipy.sparse import csr_array

        from store.forms import Sparse

        manifest = store.manifest
        stored = manifest.vectors[manifest.embeddings[self.source].fingerprint]
        if stored.form.kind not in ("dense", "sparse"):
            raise ReelfuseError(f"'{self.source}' holds {stored.form.kind}, and only vectors can be summed.")
        vectors, (rows_of, spelling) = store.matrix(self.source), self._rows(store)
        code = stored.encoder.get(CODE_WIDTH, stored.form.width)
        for key, value in items:
            if not (rows := rows_of.get(spelling(value))):
                yield key, NO_ITEMS
                continue
            chosen = csr_array((np.ones(len(rows), np.float32), rows, [0, len(rows)]), (1, vectors.shape[0]))
            total = dense(chosen @ vectors).reshape(-1, code)
            length = len(rows) if self.averages else np.linalg.norm(total, axis=1, keepdims=True)
            total = (total / np.maximum(length, 1e-12)).astype(np.float32).ravel()
            filled = np.flatnonzero(total)
            yield key, total if stored.form.kind == "dense" else Sparse(filled, total[filled], len(total))

    def _rows(self, store: Store) -> tuple[dict[str, list[int]], Any]:
        """For each `by`, its distinct items' rows in the source's matrix."""
        dataset, item, by = (
            identifier(store.manifest.embeddings[self.source].dataset),
            identifier(self.item),
            identifier(self.by),
        )
        pairs = f"{identifier(self.over)} WHERE {by} NOT NULL AND {item} NOT NULL"
        lists = store.sql(
            f"SELECT {by}, list(DISTINCT {item} ORDER BY {item}) FROM {pairs} GROUP BY 1"
        ).fetchall()
        key_of = dict(store.sql(f"SELECT id, {identifier(self.key)}::VARCHAR FROM {dataset}").fetchall())
        as_item = spelling_of(lists[0][1] if lists else [])
        row_of = {as_item(key): row for row, one in enumerate(store.ids(self.source)) if (key := key_of[one])}
        rows = {
            str(plain(who)): [row_of[one] for one in map(str, map(plain, some)) if one in row_of]
            for who, some in lists
        }
        return rows, spelling_of([who for who, _ in lists])


class Mean(Sum):
    name = "mean"
    averages = True
