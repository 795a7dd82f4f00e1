"""One trained model's rows of the `metrics`, `predictions` and `shares` views."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from fusion import thresholds
from fusion.estimator import Estimator
from fusion.metrics import BY_LABEL, METRICS, Metric, Scored, score
from fusion.stored import Examples
from fusion.tasks import Matrix

SPLITS = ("dev", "held_out", "test")
SCORES = pa.schema(
    {
        **dict.fromkeys(["split", "condition", "thresholds", "label", "metric"], pa.string()),
        "value": pa.float64(),
    }
)


def tables(model: Estimator, examples: Examples) -> dict[str, pa.Table]:
    names, found = list(model.fitted.widths), defaultdict(list)
    for split in (split for split in SPLITS if split in examples.splits):
        judged, ids = _Judged(model, examples, split), examples.ids[examples.splits == split]
        found["metrics"].append(judged.scores(None))
        own = judged.decided.get(model.thresholds, judged.decided["fixed"])
        values = {"score": judged.outputs, "predicted": own, "truth": judged.rows.y, **judged.decided}
        found["predictions"].append(_long(split, ids, "label", judged.task.labels, values))
        if (leaning := model.fitted.predictor.shares(judged.rows.x)) is not None:
            found["shares"].append(_long(split, ids, "input", names, {"share": leaning}))
    for name in names if len(names) > 1 else []:
        found["metrics"].append(
            under(f"without {name}", model, replace(examples, x=examples.x.without(name)))
        )
    return {view: pa.concat_tables(some) for view, some in found.items()}


def under(condition: str, model: Estimator, examples: Examples) -> pa.Table:
    """Rows of `metrics` for the last split, whose inputs have been changed as `condition` says."""
    split = next(split for split in reversed(SPLITS) if split in examples.splits)
    return _Judged(model, examples, split).scores(condition)


class _Judged:
    """A model's outputs for one split, and its predictions by each kind of thresholds."""

    def __init__(self, model: Estimator, examples: Examples, split: str) -> None:
        fitted, self.split = model.fitted, split
        self.task = task = fitted.task.covering(examples.targets_of(split))
        self.rows = rows = examples.rows(split, task).only(list(fitted.widths))
        outputs = fitted.outputs(rows.x)
        decided = {"fixed": fitted.task.decide(outputs)}
        if task.has_thresholds and split == "dev":
            truth = rows.y[:, : outputs.shape[1]]
            decided["tuned"] = thresholds.cross_fitted(
                fitted.task, outputs, truth, rows.groups, model.calibrated
            )
        elif task.has_thresholds:
            decided["tuned"] = fitted.task.decide(outputs, fitted.cuts)
        # A label that training never saw is never predicted.
        unseen = [(0, 0), (0, len(task.labels) - outputs.shape[1])]
        self.outputs, self.decided = (
            np.pad(outputs, unseen),
            {key: np.pad(one, unseen) for key, one in decided.items()},
        )

    def scores(self, condition: str | None) -> pa.Table:
        found = [*self._scores(METRICS, [None])]
        if condition is None and self.task.labels != [None]:
            found += self._scores(BY_LABEL, list(map(str, self.task.labels)))
        return pa.Table.from_pylist(
            [{"split": self.split, "condition": condition, **one} for one in found], SCORES
        )

    def _scores(self, metrics: dict[str, Metric], labels: Sequence[str | None]) -> Iterator[dict[str, Any]]:
        """A score that is undefined, such as the AUC of a label that no row has, is left out."""
        task = self.task
        for (name, metric), (key, predicted) in product(metrics.items(), self.decided.items()):
            if task.kind in metric.kinds and (metric.decided or key == "fixed"):
                values = np.atleast_1d(score(metric, Scored(task.kind, self.rows.y, self.outputs, predicted)))
                shared = {
                    "metric": name,
                    "thresholds": key if metric.decided and task.has_thresholds else None,
                }
                pairs = zip(labels, values, strict=True)
                yield from (
                    shared | {"label": label, "value": one} for label, one in pairs if np.isfinite(one)
                )


def _long(split: str, ids: Matrix, key: str, columns: list[Any], values: dict[str, Matrix]) -> pa.Table:
    """Matrices of [rows, columns], with a line for each cell."""
    row, column = np.indices((len(ids), len(columns))).reshape(2, -1)
    names = pa.array([None if one is None else str(one) for one in columns], pa.string())
    keys = {
        "split": pa.repeat(split, len(row)),
        "id": pa.array(ids, pa.string()).take(row),
        key: names.take(column),
    }
    return pa.table(keys | {name: matrix.ravel() for name, matrix in values.items()})
