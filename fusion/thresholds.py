"""Per-label thresholds, chosen in the same way for every model.

The cut with the best F1 on a few dozen positives is mostly luck. So scores are calibrated first, unless they
already are, and each cut is where the F1 that those probabilities lead one to expect is highest.
"""

import numpy as np

from fusion.blending import Blend
from fusion.tasks import THRESHOLD, Matrix, Task

CROSS_FOLDS = 5


def tune(task: Task, outputs: Matrix, y: Matrix, calibrated: bool) -> Matrix:
    """[labels]. A binary task's one threshold is the second, and serves the mean F1 of both classes."""
    cuts = np.full(outputs.shape[1], THRESHOLD)
    if not task.has_thresholds or len(y) < 2:
        return cuts
    chances = outputs if calibrated else Blend.fit(task, outputs[None], y).apply(task, outputs[None])
    for label in np.flatnonzero(y.any(0) & ~y.all(0)):
        order = np.argsort(-outputs[:, label])
        scores, hits = outputs[order, label], np.cumsum(chances[order, label])
        given, rows = np.arange(1, len(y) + 1), len(y)
        expected = 2 * hits / (given + hits[-1])
        if task.kind == "binary":
            expected += 2 * (rows - given - hits[-1] + hits) / (2 * rows - given - hits[-1] + 1e-9)
        below = np.append(scores[1:], 0)
        # Equal scores cannot be cut apart.
        best = np.where(scores > below, expected, -1).argmax()
        cuts[label] = (scores[best] + below[best]) / 2
    return cuts


def cross_fitted(task: Task, outputs: Matrix, y: Matrix, groups: Matrix, calibrated: bool) -> Matrix:
    """Predictions for the very rows that thresholds are tuned on, each by cuts that did not see it."""
    predicted, folds = np.zeros_like(outputs), np.unique(groups, return_inverse=True)[1] % CROSS_FOLDS
    for held in (folds == fold for fold in np.unique(folds)):
        predicted[held] = task.decide(outputs[held], tune(task, outputs[~held], y[~held], calibrated))
    return predicted
