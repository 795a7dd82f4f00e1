"""A support-vector machine over the inputs side by side, kept as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from fusion.estimator import Estimator, Predictor, Watch
from fusion.inputs import Inputs, Rows
from fusion.models.kernel import BLOCK_ROWS, kept_rows, packed, unpacked
from fusion.scaling import Scaling, dense
from fusion.tasks import Matrix, Task
from store.states import State

# The margin, at ±1, then reads as 0.12 and 0.88.
LOGITS_PER_MARGIN = 2


@dataclass
class Support(Predictor):
    task: Task
    scaling: Scaling
    points: list[Any]
    gamma: float
    coefficients: Matrix
    """[points, labels]."""
    bias: Matrix

    def outputs(self, x: Inputs) -> Matrix:
        blocks = (x.take(slice(start, start + BLOCK_ROWS)) for start in range(0, max(1, len(x)), BLOCK_ROWS))
        kernels = (_kernel(self.scaling.apply(some), self.points, self.gamma) for some in blocks)
        margins = np.concatenate([kernel @ self.coefficients for kernel in kernels]) + self.bias
        return self.task.link(margins * (1 if self.task.kind == "regression" else LOGITS_PER_MARGIN))

    def state(self) -> State:
        learnt = {"gamma": self.gamma, "coefficients": self.coefficients, "bias": self.bias}
        return learnt | {"scaling": vars(self.scaling), "points": packed(self.points)}


class SVM(Estimator):
    """scikit-learn's SVC for each label against the rest, or its SVR, with a Gaussian kernel."""

    name = "svm"

    c: float = Field(1, gt=0)
    balance: float = Field(0.5, ge=0, le=1)
    max_rows: int = Field(16_384, ge=4)

    def learn(self, task: Task, train: Rows, dev: Rows, watch: Watch | None = None) -> Predictor:
        from sklearn.svm import SVC, SVR

        kept, scaling = kept_rows(train, self.max_rows, self.seed), Scaling.fit(train.x)
        points = scaling.apply(kept.x)
        gamma = 1 / max(float(sum(map(_squares, points)).mean()), 1e-9)  # type: ignore[union-attr]
        kernel = _kernel(points, points, gamma).astype(np.float64)
        coefficients, bias = np.zeros(kept.y.shape), np.zeros(kept.y.shape[1])
        weights = Task("multilabel", task.labels).label_weights(kept.y, self.balance)
        for label, y in enumerate(kept.y.T):
            if task.kind == "regression":
                machine = SVR(kernel="precomputed", C=self.c).fit(kernel, y)
            elif np.ptp(y):
                machine = SVC(kernel="precomputed", C=self.c, class_weight={1: weights[label]}).fit(kernel, y)
            else:
                bias[label] = 2 * y[0] - 1
                continue
            coefficients[machine.support_, label], bias[label] = machine.dual_coef_[0], machine.intercept_[0]
        return Support(task, scaling, points, gamma, coefficients, bias)

    def rebuild(self, task: Task, widths: list[int], state: State) -> Predictor:
        points = unpacked(state["points"], len(state["coefficients"]), widths)
        return Support(
            task, Scaling(**state["scaling"]), points, state["gamma"], state["coefficients"], state["bias"]
        )


def _squares(values: Any) -> Matrix:
    return (values * values).sum(1)


def _kernel(these: list[Any], those: list[Any], gamma: float) -> Matrix:
    pairs = zip(these, those, strict=True)
    return np.exp(-gamma * sum(_squares(a)[:, None] + _squares(b) - 2 * dense(a @ b.T) for a, b in pairs))
