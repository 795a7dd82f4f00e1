"""Scores, by scikit-learn's and SciPy's definitions. A metric's name always says how it is averaged."""

from typing import NamedTuple

import numpy as np

from fusion.tasks import Matrix, Task


class Score(NamedTuple):
    metric: str
    label: str | None
    value: float


def scores(task: Task, truth: Matrix, predicted: Matrix) -> list[Score]:
    """Both matrices are [rows, labels]."""
    from scipy import stats
    from sklearn import metrics

    if task.kind == "regression":
        wanted, given = truth[:, 0], predicted[:, 0]
        varied = np.ptp(wanted) > 0 and np.ptp(given) > 0
        correlations = {"spearman": stats.spearmanr, "pearson": stats.pearsonr} if varied else {}
        return [
            *(Score(name, None, float(test(wanted, given).statistic)) for name, test in correlations.items()),
            Score("mse", None, float(metrics.mean_squared_error(wanted, given))),
        ]

    if task.kind == "multilabel":
        # scikit-learn would read a matrix of one column as two classes. A spare column is never scored.
        truth, predicted = (np.pad(matrix, [(0, 0), (0, 1)]) for matrix in (truth, predicted))
        columns, averages = np.arange(len(task.labels)), ["samples", "micro", "macro", "weighted"]
    else:
        truth, predicted = truth.argmax(1), predicted.argmax(1)
        columns, averages = np.union1d(truth, predicted), ["micro", "macro", "weighted"]

    def f1(average: str | None) -> Matrix:
        return metrics.f1_score(truth, predicted, labels=columns, average=average, zero_division=0)

    return [
        *(Score(f"f1_{average}", None, float(f1(average))) for average in averages),
        *(Score("f1", str(task.labels[c]), float(value)) for c, value in zip(columns, f1(None), strict=True)),
    ]


def dev_score(task: Task, truth: Matrix, outputs: Matrix) -> float:
    """What early stopping maximizes. Average precision is steadier than F1 on a small dev set."""
    from sklearn.metrics import average_precision_score

    if task.kind == "regression":
        return -float(np.mean((truth - outputs) ** 2))
    seen = np.flatnonzero(truth.any(0))
    if not len(seen):
        return -float(outputs.mean())
    return float(np.mean([average_precision_score(truth[:, c], outputs[:, c]) for c in seen]))
