"""Encoder `pca`: another embedding's principal components, found on the train rows."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from pydantic import Field

from pipelines.encoders.encoder import Fitted, Rows, Takes
from pipelines.runtime.session import Array, Item, Results
from store import ReelfuseError
from store.states import State

MAX_WIDTH = 16_384
BLOCK = 2048


class PCA(Fitted):
    name = "pca"

    dimensions: int = Field(128, ge=1)
    sequence: bool = False
    """Of a sequence: keep its steps, rather than their mean."""

    @property
    def takes(self) -> Takes:
        return "vectors"

    def fit(self, train: Rows) -> State:
        """Exact, from the covariance, so that the rows stream and their order does not matter."""
        blocks = _blocks(train())
        first = next(blocks)
        self._check_width(width := first.shape[1])
        # Sums are taken around a point of the data, where they lose no digits to its offset.
        origin = first[0].astype(np.float64)
        count, total, products = 0, np.zeros(width), np.zeros((width, width))
        for block in chain([first], blocks):
            centred = block - origin
            count += len(block)
            total += centred.sum(0)
            products += centred.T @ centred
        variances, axes = np.linalg.eigh((products - np.outer(total, total) / count) / count)
        variances, axes = variances[::-1][: self.dimensions], axes[:, ::-1][:, : self.dimensions]
        signs = np.sign(axes[np.abs(axes).argmax(0), np.arange(self.dimensions)])
        # Where the train rows do not vary, an axis would be arbitrary.
        axes = axes * signs * (variances > 1e-10 * variances[0])
        return {"mean": (origin + total / count).astype(np.float32), "axes": axes.astype(np.float32)}

    def encode(self, state: State, items: Iterable[Item]) -> Results:
        for key, row in items:
            steps = as_steps(row)
            steps = steps if self.sequence else steps.mean(0, np.float64).astype(np.float32)
            yield key, (steps - state["mean"]) @ state["axes"]

    def _check_width(self, width: int) -> None:
        if not self.dimensions <= width <= MAX_WIDTH:
            raise ReelfuseError(
                f"The vectors have {width:,} values. PCA needs at least its {self.dimensions:,} "
                f"`dimensions`, and takes at most {MAX_WIDTH:,}."
            )


def as_steps(row: Any) -> Array:
    """A stored vector, sequence or sparse vector as [steps, width]."""
    return np.atleast_2d(row if isinstance(row, np.ndarray) else row.toarray())


def _blocks(rows: Iterator[Any]) -> Iterator[Array]:
    held, size = [], 0
    for steps in map(as_steps, rows):
        held.append(steps)
        if (size := size + len(steps)) >= BLOCK:
            yield np.concatenate(held)
            held, size = [], 0
    if held:
        yield np.concatenate(held)
