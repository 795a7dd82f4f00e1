"""Scores, equal to scikit-learn's and SciPy's. A metric's name always says how it is averaged.

Each takes weights of [samples, rows] and gives [samples], so a thousand bootstrap samples are one call.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fusion.tasks import Kind, Matrix, Task


@dataclass(frozen=True)
class Scored:
    """All three are [rows, labels]."""

    kind: Kind
    truth: Matrix
    outputs: Matrix
    predicted: Matrix


class Metric(NamedTuple):
    compute: Callable[[Scored, Matrix], Matrix]
    kinds: tuple[Kind, ...]
    decided: bool = False
    """Whether it depends on the predictions, and so on the thresholds."""
    sign: int = 1
    """-1 if less is better."""


def _ratio(top: Matrix, bottom: Matrix, otherwise: float = np.nan) -> Matrix:
    return np.divide(
        top, bottom, out=np.full(np.broadcast(top, bottom).shape, otherwise, float), where=bottom > 0
    )


def _counts(s: Scored, w: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """Of each label: hits, rows that have it, and rows that were given it."""
    return w @ (s.truth * s.predicted), w @ s.truth, w @ s.predicted


def f1(s: Scored, w: Matrix) -> Matrix:
    """[samples, labels]. A class that is neither there nor predicted is left out, and such a label is 0."""
    hits, have, given = _counts(s, w)
    return _ratio(2 * hits, have + given, 0 if s.kind == "multilabel" else np.nan)


def _f1_micro(s: Scored, w: Matrix) -> Matrix:
    hits, have, given = (count.sum(1) for count in _counts(s, w))
    return _ratio(2 * hits, have + given, 0)


def _f1_weighted(s: Scored, w: Matrix) -> Matrix:
    return _ratio(np.nansum(f1(s, w) * (w @ s.truth), 1), w @ s.truth.sum(1), 0)


def _f1_samples(s: Scored, w: Matrix) -> Matrix:
    return _mean(_ratio(2 * (s.truth * s.predicted).sum(1), (s.truth + s.predicted).sum(1), 0), w)


def _mcc(s: Scored, w: Matrix) -> Matrix:
    (hits, have, given), n = _counts(s, w), w.sum(1)
    spread = (n**2 - (have**2).sum(1)) * (n**2 - (given**2).sum(1))
    return _ratio(n * hits.sum(1) - (have * given).sum(1), np.sqrt(spread), 0)


def _curve(truth: Matrix, outputs: Matrix, w: Matrix, rows: Matrix) -> tuple[Matrix, Matrix]:
    """True and false positives from 0 on, at each distinct score from the highest down."""
    order = np.argsort(-outputs)
    ends = np.flatnonzero(np.diff(outputs[order], append=-np.inf))
    weights = w[:, rows[order]]
    true, every = (np.cumsum(some, 1)[:, ends] for some in (weights * truth[order], weights))
    return np.pad(true, [(0, 0), (1, 0)]), np.pad(every - true, [(0, 0), (1, 0)])


def _auc(true: Matrix, false: Matrix) -> Matrix:
    return _ratio(np.trapezoid(true, false), true[:, -1] * false[:, -1])


def _precision(true: Matrix, false: Matrix) -> Matrix:
    return _ratio((np.diff(true) * _ratio(true, true + false, 0)[:, 1:]).sum(1), true[:, -1])


def _by_label(area: Callable[[Matrix, Matrix], Matrix]) -> Callable[[Scored, Matrix], Matrix]:
    def compute(s: Scored, w: Matrix) -> Matrix:
        rows = np.arange(len(s.truth))
        return np.stack(
            [area(*_curve(*pair, w, rows)) for pair in zip(s.truth.T, s.outputs.T, strict=True)], 1
        )

    return compute


def _micro(area: Callable[[Matrix, Matrix], Matrix]) -> Callable[[Scored, Matrix], Matrix]:
    return lambda s, w: area(
        *_curve(s.truth.ravel(), s.outputs.ravel(), w, np.indices(s.truth.shape)[0].ravel())
    )


def _macro(by_label: Callable[[Scored, Matrix], Matrix]) -> Callable[[Scored, Matrix], Matrix]:
    """Over the labels for which it is defined."""

    def compute(s: Scored, w: Matrix) -> Matrix:
        values = by_label(s, w)
        return _ratio(np.nansum(values, 1), np.isfinite(values).sum(1))

    return compute


def _mean(values: Matrix, w: Matrix) -> Matrix:
    return (w * values).sum(1) / w.sum(1)


def _correlation(a: Matrix, b: Matrix, w: Matrix) -> Matrix:
    # From the first value, so that a constant comes out as exactly no variance.
    a, b = (one - _mean(one, w)[:, None] for one in (a - a[..., :1], b - b[..., :1]))
    return _ratio(_mean(a * b, w), np.sqrt(_mean(a * a, w) * _mean(b * b, w)))


def _ranks(values: Matrix, w: Matrix) -> Matrix:
    _, tie, sizes = np.unique(values, return_inverse=True, return_counts=True)
    weights = np.add.reduceat(w[:, np.argsort(values)], np.cumsum(sizes) - sizes, 1)
    return (np.cumsum(weights, 1) - weights / 2)[:, tie]


def _by_amount(compare: Callable[[Matrix, Matrix, Matrix], Matrix]) -> Callable[[Scored, Matrix], Matrix]:
    return lambda s, w: np.stack([compare(*pair, w) for pair in zip(s.truth.T, s.outputs.T, strict=True)], 1)


_AMOUNTS = {
    "spearman": Metric(
        _by_amount(lambda a, b, w: _correlation(_ranks(a, w), _ranks(b, w), w)), ("regression",)
    ),
    "pearson": Metric(_by_amount(_correlation), ("regression",)),
    "mse": Metric(_by_amount(lambda a, b, w: _mean((a - b) ** 2, w)), ("regression",), sign=-1),
}
_CLASSES: tuple[Kind, ...] = ("binary", "multiclass")
_ALL: tuple[Kind, ...] = ("multilabel", *_CLASSES)
BY_LABEL = {
    "f1": Metric(f1, _ALL, decided=True),
    "auc": Metric(_by_label(_auc), _ALL),
    "ap": Metric(_by_label(_precision), _ALL),
    **_AMOUNTS,
}
METRICS = {
    "f1_macro": Metric(_macro(f1), _ALL, decided=True),
    "f1_micro": Metric(_f1_micro, _ALL, decided=True),
    "f1_weighted": Metric(_f1_weighted, _ALL, decided=True),
    "f1_samples": Metric(_f1_samples, ("multilabel",), decided=True),
    "accuracy": Metric(lambda s, w: _mean((s.truth == s.predicted).all(1), w), _ALL, decided=True),
    "mcc": Metric(_mcc, _CLASSES, decided=True),
    "auc_macro": Metric(_macro(_by_label(_auc)), _ALL),
    "auc_micro": Metric(_micro(_auc), _ALL),
    "map_macro": Metric(_macro(_by_label(_precision)), _ALL),
    "map_micro": Metric(_micro(_precision), _ALL),
    **{name: one._replace(compute=_macro(one.compute)) for name, one in _AMOUNTS.items()},
}
DEFAULT = {"multilabel": "f1_macro", "multiclass": "f1_macro", "binary": "mcc", "regression": "mse"}


def score(metric: Metric, scored: Scored) -> Matrix:
    return metric.compute(scored, np.ones((1, len(scored.truth))))[0]


def dev_score(task: Task, truth: Matrix, outputs: Matrix, by_rank: bool = False) -> float:
    """What early stopping and the search maximize. Average precision is steadier than F1 on few rows.

    A thousandth of the squared error breaks its ties: a perfect ranking can still be all on one side of 0.5.
    """
    error = float(np.mean((truth - outputs) ** 2))
    if task.kind == "regression" and not by_rank:
        return -error
    metric = METRICS["spearman" if task.kind == "regression" else "map_macro"]
    return float(np.nan_to_num(score(metric, Scored(task.kind, truth, outputs, outputs)))) - error / 1000
