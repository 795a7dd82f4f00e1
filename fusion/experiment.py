"""Train an experiment's models on a store, and write their scores to it."""

import logging
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fusion import metrics
from fusion.estimator import CONFIG, WEIGHTS, Estimator
from fusion.examples import Examples, stored_splits
from store import Store
from store.hashing import hash_values
from store.manifest import Fit
from store.writer import Writer

log = logging.getLogger(__name__)


def fit_missing(
    writer: Writer, candidates: Sequence[tuple[Estimator, list[str]]], target: str, data: str
) -> tuple[list[str], int]:
    """Train each (model, inputs) that the store has not seen on `data`, a hash of the rows and the code.

    Returns every candidate's key in the manifest's `fits`, and how many were trained now.
    """
    everything = list(dict.fromkeys(name for _, inputs in candidates for name in inputs))
    # All models are scored on the same rows, so a row that lacks one input counts against that input.
    splits = cache(lambda: _logged_splits(Store(writer.root), everything, target))
    keys, trained = [], 0
    for model, inputs in candidates:
        key = hash_values(data, model.name, model.model_dump(), inputs)
        if key not in writer.manifest.fits:
            writer.manifest.fits[key] = _fit(writer, f"fits/{key}", model, inputs, splits())
            writer.checkpoint()
            trained += 1
        keys.append(key)
    return keys, trained


def _logged_splits(store: Store, inputs: list[str], target: str) -> dict[str, Examples]:
    splits = stored_splits(store, inputs, target)
    dataset = store.manifest.embeddings[inputs[0]].dataset
    if unused := store.manifest.datasets[dataset].rows - sum(len(rows.ids) for rows in splits.values()):
        log.warning(f"{unused:,} rows of {dataset} have no {target}, no split or no input, and are left out")
    return splits


def _fit(
    writer: Writer, folder: str, model: Estimator, inputs: list[str], splits: dict[str, Examples]
) -> Fit:
    arrays = {split: ({name: rows.x[name] for name in inputs}, rows.y) for split, rows in splits.items()}
    model.fit(*arrays["train"], dev=arrays.get("dev"))
    history = model.fitted.history
    log.debug(f"{model.name} on {'+'.join(inputs)}: best at epoch {np.argmax(history) + 1} of {len(history)}")

    scored = [_score(model, split, splits[split], inputs) for split in ("dev", "test") if split in splits]
    saved, scores, predictions = writer.draft(""), writer.draft(), writer.draft()
    model.save(saved)
    pq.write_table(pa.concat_tables(table for table, _ in scored), scores)
    pq.write_table(pa.concat_tables(table for _, table in scored), predictions)
    return Fit(
        model=model.name,
        inputs=inputs,
        seed=model.seed,
        config=writer.keep(saved / CONFIG, folder),
        weights=writer.keep(saved / WEIGHTS, folder),
        metrics=writer.keep(scores, folder),
        predictions=writer.keep(predictions, folder),
    )


def _score(model: Estimator, split: str, rows: Examples, inputs: list[str]) -> tuple[pa.Table, pa.Table]:
    """One split's rows of the `metrics` and `predictions` views."""
    task = model.fitted.task.covering(rows.y)
    outputs = model.predict_proba({name: rows.x[name] for name in inputs})
    outputs = np.pad(outputs, [(0, 0), (0, len(task.labels) - outputs.shape[1])])
    truth, predicted = task.encode(rows.y), task.decide(outputs)

    scores = metrics.scores(task, truth, predicted)
    thresholds = "fixed" if task.kind in ("multilabel", "binary") else None
    score_table = {
        "split": [split] * len(scores),
        "thresholds": pa.array([thresholds] * len(scores), pa.string()),
        "label": pa.array([score.label for score in scores], pa.string()),
        "metric": [score.metric for score in scores],
        "value": [score.value for score in scores],
    }
    row, column = np.indices(outputs.shape).reshape(2, -1)
    labels = pa.array([None if label is None else str(label) for label in task.labels], pa.string())
    prediction_table = {
        "split": pa.repeat(split, len(row)),
        "id": pa.array(rows.ids).take(row),
        "label": labels.take(column),
        "score": outputs.ravel(),
        "predicted": predicted.ravel(),
        "truth": truth.ravel(),
    }
    return pa.table(score_table), pa.table(prediction_table)
