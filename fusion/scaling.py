"""Standardizing inputs by the train rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fusion.inputs import Inputs
from fusion.tasks import Matrix

# A sparse input is scaled as a whole, so that it weighs as much as a dense one of up to this many values.
SPARSE_WEIGHT = 128


@dataclass(frozen=True)
class Scaling:
    means: list[Matrix]
    scales: list[Matrix]

    @classmethod
    def fit(cls, x: Inputs, standardize: bool = True) -> "Scaling":
        if not standardize:
            return cls(*([np.full(width, n, np.float32) for width in x.widths.values()] for n in (0, 1)))
        fitted = [_moments(x.only([name]).take(x.present[:, i]), name) for i, name in enumerate(x.sources)]
        return cls(*([one.astype(np.float32) for one in some] for some in zip(*fitted, strict=True)))

    def apply(self, x: Inputs) -> list[Any]:
        return [self.one(x, i) for i in range(len(x.sources))]

    def one(self, x: Inputs, i: int) -> Any:
        """An input's scaled rows. A missing one is zeros, which is the train rows' mean."""
        name, mean, scale = list(x.sources)[i], self.means[i], self.scales[i]
        values = x.values(name)
        if x.sources[name].sparse and not mean.any():
            values.data /= scale[values.indices]
            return values
        values = dense(values)
        values -= mean
        values /= scale
        values[~x.present[:, i]] = 0
        return values


def dense(values: Any) -> Matrix:
    return values if isinstance(values, np.ndarray) else values.toarray()


def unit_rows(values: Any) -> Any:
    """Dense or sparse rows at length 1. A row of zeros stays one."""
    return values * (1 / np.maximum(np.sqrt((values * values).sum(1)), 1e-12))[:, None]


def _moments(x: Inputs, name: str) -> tuple[Matrix, Matrix]:
    width, count = x.widths[name], max(1, len(x))
    if x.sources[name].sparse:
        length = np.square(x.values(name).data).sum(dtype=np.float64) / count
        return np.zeros(width), np.full(width, np.sqrt(length / min(width, SPARSE_WEIGHT)) or 1)
    mean = np.sum([chunk.values(name).sum(0, np.float64) for chunk in x.chunks()], 0) / count
    squares = (np.square(chunk.values(name) - mean.astype(np.float32)) for chunk in x.chunks())
    deviation = np.sqrt(sum(chunk.sum(0, np.float64) for chunk in squares) / count)
    # A unit that hardly fires on the train rows would otherwise swamp the rest when it does.
    return mean, np.where(deviation > 0, np.maximum(deviation, 0.05 * np.median(deviation)), 1)
