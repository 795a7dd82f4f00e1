"""Logistic regression, or ridge regression for amounts, solved for all labels at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from fusion import stored
from fusion.blending import minimized
from fusion.estimator import Estimator, Predictor, Watch
from fusion.inputs import Inputs, Rows
from fusion.metrics import dev_score
from fusion.scaling import Scaling
from fusion.tasks import Matrix, Task
from store.states import State

PATH = np.logspace(-3.5, 2, 12)


@dataclass
class Plane(Predictor):
    task: Task
    scaling: Scaling
    weights: Matrix
    """[values + 1, labels]. The last row is the bias."""
    c: float

    def outputs(self, x: Inputs) -> Matrix:
        return self.task.link(
            np.concatenate([_logits(self.scaling.apply(some), self.weights) for some in x.chunks()])
        )

    def state(self) -> State:
        return {"scaling": vars(self.scaling), "weights": self.weights, "c": self.c}


class Logistic(Estimator):
    name = "logistic"
    exact = True

    c: float | None = Field(None, gt=0)
    """scikit-learn's C. Left out, it is raised until the dev score falls."""
    balance: float = Field(0.5, ge=0, le=1)
    standardize: bool = True

    def learn(self, task: Task, train: Rows, dev: Rows, watch: Watch | None = None) -> Predictor:
        scaling = Scaling.fit(train.x, self.standardize)
        weights = np.zeros((sum(train.x.widths.values()) + 1, len(task.labels)), np.float32)
        fits = 8 * len(train) * sum(train.x.dense_widths.values()) <= stored.IN_MEMORY_BYTES
        whole = [scaling.apply(train.x)] if fits else None
        found: list[tuple[float, Plane]] = []
        for c in [self.c] if self.c else PATH:
            weights = self._solve(
                task, train, lambda: whole or map(scaling.apply, train.x.chunks()), weights, c
            )
            plane = Plane(task, scaling, weights, float(c))
            found.append((_dev_score(task, dev.y, plane.outputs(dev.x)), plane))
            if found[-1][0] < max(score for score, _ in found) - 0.002:
                break
        # Of equals, the weakest penalty gives the probabilities that are nearest the truth.
        return max(reversed(found), key=lambda one: round(one[0], 3))[1]

    def rebuild(self, task: Task, widths: list[int], state: State) -> Predictor:
        return Plane(task, Scaling(**state["scaling"]), state["weights"], state["c"])

    def _solve(self, task: Task, train: Rows, blocks: Any, start: Matrix, c: float) -> Matrix:
        label_weights = task.label_weights(train.y, self.balance)
        # Two columns share what scikit-learn's one column holds, and so would pay half its penalty.
        penalty = np.append(np.full(len(start) - 1, (2 if task.kind == "binary" else 1) / c), 0)[:, None]
        # Scaled by the loss's rough curvature, which saves L-BFGS most of its steps on the bias.
        step = (penalty + len(train) / 50) ** -0.5

        def objective(values: Matrix) -> tuple[float, Matrix]:
            weights = values.reshape(start.shape) * step
            total, gradient, done = (penalty * weights**2).sum() / 2, penalty * weights, 0
            for block in blocks():
                logits = _logits(block, weights.astype(np.float32))
                loss, slope = task.loss(logits, train.y[done : done + len(logits)], label_weights)
                slope = slope.astype(np.float32)
                gradient += np.vstack([*(x.T @ slope for x in block), slope.sum(0)])
                total, done = total + loss, done + len(logits)
            return total, (gradient * step).ravel()

        return (minimized(objective, (start / step).ravel()).reshape(start.shape) * step).astype(np.float32)


def _dev_score(task: Task, y: Matrix, outputs: Matrix) -> float:
    """Of classes, the loss: under a strong penalty the ranking can be good while one class always wins."""
    if task.kind in ("binary", "multiclass"):
        return -task.loss(task.logits(outputs), y)[0] / max(1, len(y))
    return dev_score(task, y, outputs)


def _logits(block: Iterable[Any], weights: Matrix) -> Matrix:
    total, start = weights[-1].astype(np.float64), 0
    for x in block:
        total = total + x @ weights[start : (start := start + x.shape[1])]
    return total
