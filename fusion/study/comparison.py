"""Which model is best, and whether the differences are real.

The ranking is by dev or held-out rows. The intervals are from test rows, resampled together with the seeds.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fusion.metrics import METRICS, Scored, score
from fusion.stored import Examples
from fusion.tasks import Kind, Matrix
from store.manifest import Fit

SAMPLES = 2000
BLOCK_VALUES = 2**22
COVERAGE = (2.5, 97.5)


def compare(root: Path, fits: list[Fit], examples: Examples, name: str) -> pa.Table:
    """The experiment's rows of the `comparisons` view."""
    metric, kind = METRICS[name], examples.task.kind
    split = "test" if "test" in examples.splits else "dev"
    basis = "held_out" if any(fit.fold is not None for fit in fits) else "dev"
    runs: dict[tuple[str, str], list[Fit]] = defaultdict(list)
    for fit in fits:
        runs[fit.model, "+".join(fit.inputs)].append(fit)
    groups = np.unique(examples.groups[examples.splits == split], return_inverse=True)[1]
    ways = ["fixed", "tuned"] if metric.decided and examples.task.has_thresholds else [None]

    table: list[dict[str, Any]] = []
    for thresholds in ways:
        rows: list[dict[str, Any]] = []
        samples: list[Matrix] = []
        for (model, inputs), some in runs.items():
            ranked = [fit for fit in some if (fit.fold is not None) == (basis == "held_out")]
            choice = np.mean([score(metric, scored(root, fit, kind, basis, thresholds)) for fit in ranked])
            final = [scored(root, fit, kind, split, thresholds) for fit in some if fit.fold is None]
            values = np.array([score(metric, one) for one in final])
            samples.append(_resampled(name, final, groups, seed=len(samples)))
            rows.append(
                {"model": model, "inputs": inputs, "metric": name, "thresholds": thresholds}
                | {"ranked_on": basis, "ranked_by": choice, "split": split, "seeds": len(values)}
                | {"mean": values.mean(), "deviation": values.std(ddof=1) if len(values) > 1 else None}
                | dict(zip(["low", "high"], _interval(samples[-1]), strict=True))
            )
        order = np.argsort([-metric.sign * row["ranked_by"] for row in rows], kind="stable")
        table += _against_first([rows[i] for i in order], [samples[i] for i in order])
    leaders = [row for row in table if row["rank"] == 1]
    winner = max(leaders, key=lambda row: metric.sign * row["ranked_by"])
    return pa.Table.from_pylist([row | {"chosen": row is winner} for row in table])


def scored(root: Path, fit: Fit, kind: Kind, split: str, thresholds: str | None) -> Scored:
    table = pq.ParquetFile(root / fit.predictions).read()
    table = table.filter(pc.field("split") == split)
    shape = (-1, len(table["label"].unique()))
    return Scored(
        kind, *(table[name].to_numpy().reshape(shape) for name in ("truth", "score", thresholds or "fixed"))
    )


def _resampled(name: str, runs: list[Scored], groups: Matrix, seed: int) -> Matrix:
    """The mean over resampled seeds, on resampled rows. Every model gets the same rows, which pairs them."""
    compute = METRICS[name].compute
    values = np.concatenate(
        [[compute(run, w) for run in runs] for w in _weights(groups, runs[0].truth.size)], 1
    )
    drawn = np.random.default_rng(seed).integers(len(runs), size=values.shape)
    return np.take_along_axis(values, drawn, 0).mean(0)


def _weights(groups: Matrix, cells: int) -> Iterator[Matrix]:
    """How often each row is in each sample. A group is drawn whole."""
    chance, count, step = np.random.default_rng(0), groups.max() + 1, max(1, BLOCK_VALUES // cells)
    for start in range(0, SAMPLES, step):
        draws = (chance.integers(count, size=count) for _ in range(min(step, SAMPLES - start)))
        yield np.array([np.bincount(one, minlength=count) for one in draws], float)[:, groups]


def _interval(samples: Matrix) -> list[float | None]:
    defined = samples[np.isfinite(samples)]
    return np.percentile(defined, COVERAGE).tolist() if len(defined) else [None, None]


def _against_first(rows: list[dict[str, Any]], samples: list[Matrix]) -> list[dict[str, Any]]:
    """Each row with its gap to the first, and the two-sided p-value of that gap after Holm's correction."""
    gaps = [one - samples[0] for one in samples]
    tails = np.array([min(np.sum(~(gap < 0)), np.sum(~(gap > 0))) for gap in gaps[1:]])
    order = np.argsort(tails)
    corrected = np.empty(len(tails))
    corrected[order] = np.maximum.accumulate(
        2 * (tails[order] + 1) / (SAMPLES + 1) * np.arange(len(tails), 0, -1)
    )
    return [
        row
        | {"rank": rank, "gap": row["mean"] - rows[0]["mean"], "p_value": p_value}
        | dict(zip(["gap_low", "gap_high"], _interval(gap), strict=True))
        for rank, (row, gap, p_value) in enumerate(
            zip(rows, gaps, [None, *np.minimum(corrected, 1)], strict=True), 1
        )
    ]
