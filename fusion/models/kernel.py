"""Kernel ridge regression, with a weight for each input that the train rows' marginal likelihood chooses."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from fusion.blending import Blend, minimized
from fusion.estimator import Estimator, Predictor, Watch
from fusion.inputs import Inputs, Rows
from fusion.scaling import Scaling, dense, unit_rows
from fusion.tasks import Matrix, Task
from store.states import State

# A wider input is compared by its direction, and a narrower one by its distance.
NARROW = 16
ROWS_FOR_WEIGHTS = 2000
STEPS_FOR_WEIGHTS = 12
BLOCK_ROWS = 1024
MAX_VALUES = 2**27
"""Of the train rows that are kept."""


@dataclass
class Expansion(Predictor):
    task: Task
    scaling: Scaling
    points: list[Any]
    weights: Matrix
    coefficients: Matrix
    calibration: Blend
    left_out: Matrix | None = None

    def outputs(self, x: Inputs) -> Matrix:
        blocks = (
            rows
            for some in x.chunks()
            for rows in _kernel(_points(self.scaling, some), self.points, self.weights)
        )
        raw = np.concatenate([rows @ self.coefficients for rows in blocks], dtype=np.float64)
        return self.calibration.apply(self.task, self.task.link(raw)[None])

    def state(self) -> State:
        learnt = {"points": packed(self.points), "weights": self.weights, "coefficients": self.coefficients}
        return learnt | {"scaling": vars(self.scaling), "calibration": vars(self.calibration)}


class Kernel(Estimator):
    """k(a, b) = exp(Σ_i w_i s_i(a, b)), where s_i is input i's cosine less 1, or −distance² / 2."""

    name = "kernel"
    calibrated = True
    exact = True

    max_rows: int = Field(16_384, ge=4)
    """Of more train rows, a sample is taken: memory grows with the square of this."""

    def learn(self, task: Task, train: Rows, dev: Rows, watch: Watch | None = None) -> Predictor:
        from scipy.linalg import cholesky, lapack

        kept, scaling = kept_rows(train, self.max_rows, self.seed), Scaling.fit(train.x)
        y = ((kept.y - kept.y.mean(0)) / np.maximum(kept.y.std(0), 1e-9)).astype(np.float32)
        points, few = (
            _points(scaling, kept.x),
            np.random.default_rng(self.seed).permutation(len(kept))[:ROWS_FOR_WEIGHTS],
        )
        weights, ridge = _likeliest([one[few] for one in points], y[few])

        matrix = np.empty((len(y), len(y)), np.float32)
        for start, rows in zip(range(0, len(y), BLOCK_ROWS), _kernel(points, points, weights), strict=True):
            matrix[start : start + BLOCK_ROWS] = rows
        matrix[np.diag_indices(len(y))] += ridge
        # K = L Lᵀ, in place. With M = L⁻¹, the inverse's diagonal gives every leave-one-out prediction.
        factor = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        inverse = lapack.strtri(factor, lower=True, overwrite_c=True)[0]
        coefficients = inverse.T @ (inverse @ y)
        left_out = task.link(
            (y - coefficients / np.einsum("ij,ij->j", inverse, inverse)[:, None]).astype(float)
        )
        calibration = Blend.fit(task, left_out[None], kept.y)
        apart = len(np.unique(kept.groups)) == len(train)
        outputs = calibration.apply(task, left_out[None]) if apart else None
        return Expansion(task, scaling, points, weights, coefficients, calibration, outputs)

    def rebuild(self, task: Task, widths: list[int], state: State) -> Predictor:
        points = unpacked(state["points"], len(state["coefficients"]), widths)
        scaling, calibration = Scaling(**state["scaling"]), Blend(**state["calibration"])
        return Expansion(task, scaling, points, state["weights"], state["coefficients"], calibration)


def kept_rows(train: Rows, most: int, seed: int) -> Rows:
    """All of them, in order, or as large a sample as memory allows."""
    order = np.random.default_rng(seed).permutation(len(train))
    return train.take(np.sort(order[: min(most, MAX_VALUES // max(1, sum(train.x.dense_widths.values())))]))


def packed(points: list[Any]) -> list[Any]:
    return [one if isinstance(one, np.ndarray) else [one.data, one.indices, one.indptr] for one in points]


def unpacked(points: list[Any], rows: int, widths: list[int]) -> list[Any]:
    from scipy.sparse import csr_array

    pairs = zip(points, widths, strict=True)
    return [csr_array(tuple(one), (rows, width)) if isinstance(one, list) else one for one, width in pairs]


def _points(scaling: Scaling, x: Inputs) -> list[Any]:
    points = []
    for values in scaling.apply(x):
        if values.shape[1] <= NARROW:
            points.append(dense(values) / np.float32(np.sqrt(values.shape[1])))
        else:
            scaled = unit_rows(values)
            points.append(scaled if isinstance(scaled, np.ndarray) else scaled.tocsr())
    return points


def _similarity(a: Any, b: Any) -> Matrix:
    if a.shape[1] > NARROW:
        return dense(a @ b.T) - 1
    from scipy.spatial.distance import cdist

    return (cdist(a, b, "sqeuclidean") / -2).astype(np.float32)


def _kernel(these: list[Any], those: list[Any], weights: Matrix) -> Iterator[Matrix]:
    for start in range(0, max(1, these[0].shape[0]), BLOCK_ROWS):
        pairs = zip(these, those, weights.tolist(), strict=True)
        yield np.exp(sum(w * _similarity(a[start : start + BLOCK_ROWS], b) for a, b, w in pairs))


def _likeliest(points: list[Any], y: Matrix) -> tuple[Matrix, float]:
    """The inputs' weights and the ridge of the likeliest Gaussian process, with its amplitude solved for."""
    from scipy.linalg import cholesky, lapack

    similarities = np.stack([_similarity(one, one) for one in points])
    rows, labels = y.shape

    def objective(logs: Matrix) -> tuple[float, Matrix]:
        values = np.exp(logs).astype(np.float32)
        kernel = np.exp(np.tensordot(values[:-1], similarities, 1))
        factor = cholesky(kernel + values[-1] * np.eye(rows, dtype=np.float32), lower=True)
        half = lapack.spotri(factor, lower=True)[0]
        inverse = half + np.tril(half, -1).T
        coefficients = inverse @ y
        amplitude = max(float((y * coefficients).mean()), 1e-12)
        slope = (inverse - coefficients @ coefficients.T / np.float32(labels * amplitude)) / 2
        gradient = np.append(np.tensordot(similarities, slope * kernel, 2), np.trace(slope)) * values
        return rows * np.log(amplitude) / 2 + np.log(np.diag(factor)).sum(dtype=float), gradient.astype(float)

    start = np.log([*np.full(len(points), 1.5 / len(points)), 0.3])
    bounds = [(np.log(1e-4), np.log(100))] * len(points) + [(np.log(1e-2), np.log(100))]
    found = np.exp(minimized(objective, start, bounds, STEPS_FOR_WEIGHTS))
    return found[:-1], float(found[-1])
