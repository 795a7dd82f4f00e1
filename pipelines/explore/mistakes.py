"""How wrong an experiment's chosen model is about each row that it did not train on."""

import pyarrow as pa

from fusion.metrics import METRICS
from pipelines.report.findings import Findings

# Cross-validation's `held_out` rows are the train rows, each scored by a model that did not see it.
_ANSWERS = """
    FROM predictions SEMI JOIN (FROM comparisons WHERE chosen) USING (experiment, model, inputs)
    WHERE experiment = ? AND (fold IS NULL OR split = 'held_out')
    QUALIFY seed = min(seed) OVER (PARTITION BY id)
"""
_AMOUNTS = f"""
    SELECT id, avg(abs(predicted - truth)) AS error, first(predicted ORDER BY label <> ?) AS predicted
    FROM ({_ANSWERS}) GROUP BY id
"""
_LABELS = f"""
    SELECT id,
        ifnull(sum(abs(predicted - truth)) / nullif(sum(predicted + truth), 0), 0) AS error,
        CASE error WHEN 0 THEN 'right' WHEN 1 THEN 'wrong' ELSE 'partly right' END AS outcome,
        ifnull(list(label ORDER BY label) FILTER (answers.predicted = 1), []) AS predicted
    FROM ({_ANSWERS}) AS answers GROUP BY id
"""


def mistakes(findings: Findings) -> pa.Table:
    """For amounts `error` is the absolute error. For labels it is 1 − the row's F1, and has an `outcome`."""
    if "regression" in METRICS[findings.best["metric"]].kinds:
        return findings.store.sql(_AMOUNTS, [findings.study.targets[0], findings.name]).to_arrow_table()
    return findings.store.sql(_LABELS, [findings.name]).to_arrow_table()
