"""Encoder `sketch`: another embedding, hashed by random hyperplanes."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from more_itertools import chunked
from pydantic import Field

from fusion.sketches import Depth, Sketcher, Width
from pipelines.encoders.encoder import Context, Fitted, Rows, Takes
from pipelines.encoders.pca import as_steps
from pipelines.runtime.session import Array, Item, Results
from store.states import State

BATCH = 512
CODE_WIDTH = "code_width"
"""In a sketch's identity: the size of each one-hot code."""


class Sketch(Fitted):
    name = "sketch"

    depth: Depth = 128
    width: Width = 128
    binary: bool = False
    """One bit for each hyperplane, in place of one cell for each group of them."""
    seed: int = Field(0, ge=0)

    @property
    def takes(self) -> Takes:
        return "vectors"

    def identity(self, context: Context) -> dict[str, Any]:
        return super().identity(context) | ({} if self.binary else {CODE_WIDTH: self.width})

    def fit(self, train: Rows) -> State:
        blocks = map(_means, chunked(train(), BATCH))
        first = next(blocks)
        return vars(Sketcher.fit(chain([first], blocks), first.shape[1], self.depth, self.width, self.seed))

    def encode(self, state: State, items: Iterable[Item]) -> Results:
        from store.forms import Sparse

        sketcher = Sketcher(**state)
        for batch in map(dict, chunked(items, BATCH)):
            x = _means(list(batch.values()))
            if self.binary:
                yield from zip(batch, sketcher.bits(x), strict=True)
            else:
                ones = np.ones(self.depth, np.float32)
                for key, cells in zip(batch, sketcher.cells(x).indices.reshape(len(x), -1), strict=True):
                    yield key, Sparse(cells, ones, self.depth * self.width)


def _means(rows: list[Array]) -> Array:
    return np.array([as_steps(row).mean(0) for row in rows])
