"""Calibrated outputs from those of several models, or of one: a weight for each model, and a bias."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fusion.tasks import Matrix, Task

# How firmly a label's own weights are held to those that all labels share, and both to an even average.
OWN_PENALTY = 30.0
SHARED_PENALTY = 1.0
BIAS_PENALTY = 2.0


@dataclass(frozen=True)
class Blend:
    weights: Matrix
    """[models, labels]."""
    bias: Matrix

    @classmethod
    def fit(cls, task: Task, outputs: Matrix, y: Matrix) -> "Blend":
        """outputs: [models, rows, labels], none of them from a model that was trained on that row."""
        logits = task.logits(outputs)
        models, _, labels = logits.shape
        even = np.concatenate([np.full(models, 1 / models), np.zeros((models + 1) * labels)])
        penalty = np.repeat([SHARED_PENALTY, OWN_PENALTY, BIAS_PENALTY], [models, models * labels, labels])

        def unpacked(values: Matrix) -> "Blend":
            own = values[models:-labels].reshape(models, labels)
            return cls(values[:models, None] + own, values[-labels:])

        def objective(values: Matrix) -> tuple[float, Matrix]:
            loss, slope = task.loss(unpacked(values)._logits(logits), y)
            own, shift = np.einsum("mrl,rl->ml", logits, slope), values - even
            gradient = np.concatenate([own.sum(1), own.ravel(), slope.sum(0)])
            return loss + (penalty * shift) @ shift / 2, gradient + penalty * shift

        bounds = [(0, None)] * models + [(None, None)] * (len(even) - models)
        return unpacked(minimized(objective, even, bounds))

    def apply(self, task: Task, outputs: Matrix) -> Matrix:
        return task.link(self._logits(task.logits(outputs)))

    def _logits(self, logits: Matrix) -> Matrix:
        return np.einsum("mrl,ml->rl", logits, self.weights) + self.bias


def minimized(
    objective: Callable[[Matrix], tuple[float, Matrix]],
    start: Matrix,
    bounds: object = None,
    steps: int = 300,
) -> Matrix:
    from scipy.optimize import minimize

    options = {"maxiter": steps, "ftol": 1e-7}
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
