"""One trained model's rows of the `metrics`, `predictions` and `shares` views."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fusion import thresholds
from fusion.estimator import Estimator
from fusion.inputs import Inputs
from fusion.metrics import BY_LABEL, METRICS, Scored, score
from fusion.stored import Examples
from fusion.tasks import Matrix, Task

SPLITS = ("dev", "held_out", "test")
SCORES = pa.schema(
    {
        **dict.fromkeys(["split", "condition", "thresholds", "label", "metric"], pa.string()),
        "value": pa.float64(),
    }
)


def tables(model: Estimator, examples: Examples) -> dict[str, pa.Table]:
    fitted = model.fitted
    splits = [split for split in SPLITS if split in examples.splits]
    scores: list[dict[str, Any]] = []
    predictions, shares = [], []
    for split in splits:
        task = fitted.task.covering(examples.targets_of(split))
        rows, ids = (
            examples.rows(split, task).only(list(fitted.widths)),
            examples.ids[examples.splits == split],
        )
        conditions: dict[str | None, Inputs] = {None: rows.x}
        if split == splits[-1] and len(fitted.widths) > 1:
            conditions |= {f"without {name}": rows.x.without(name) for name in fitted.widths}
        for condition, x in conditions.items():
            outputs = fitted.outputs(x)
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
            outputs, decided = (
                np.pad(outputs, unseen),
                {key: np.pad(one, unseen) for key, one in decided.items()},
            )
            found = _scores(task, rows.y, outputs, decided, by_label=condition is None)
            scores += [{"split": split, "condition": condition, **one} for one in found]
            if condition is None:
                own = decided.get(model.thresholds, decided["fixed"])
                values = {"score": outputs, "predicted": own, "truth": rows.y, **decided}
                predictions.append(_long(split, ids, "label", task.labels, values))
        if (leaning := fitted.predictor.shares(rows.x)) is not None:
            shares.append(_long(split, ids, "input", list(fitted.widths), {"share": leaning}))
    found_tables = {
        "metrics": pa.Table.from_pylist(scores, SCORES),
        "predictions": pa.concat_tables(predictions),
    }
    return found_tables | ({"shares": pa.concat_tables(shares)} if shares else {})


def _scores(
    task: Task, truth: Matrix, outputs: Matrix, decided: dict[str, Matrix], by_label: bool
) -> Iterator[dict[str, Any]]:
    """A score that is undefined, such as the AUC of a label that no row has, is left out."""
    for name, metric in (METRICS | (BY_LABEL if by_label else {})).items():
        for key, predicted in decided.items():
            if task.kind in metric.kinds and (metric.decided or key == "fixed"):
                values = np.atleast_1d(score(metric, Scored(task.kind, truth, outputs, predicted)))
                shared = {
                    "metric": name,
                    "thresholds": key if metric.decided and task.has_thresholds else None,
                }
                for label, value in zip(
                    map(str, task.labels) if name in BY_LABEL else [None], values, strict=True
                ):
                    if np.isfinite(value):
                        yield shared | {"label": label, "value": value}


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
