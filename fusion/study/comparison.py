"""Which model is best, and whether the differences are real.

The ranking is by dev or held-out rows. The intervals are from test rows, resampled together with the seeds.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fusion.metrics import METRICS, Scored, score
from fusion.stored import Examples
from fusion.tasks import Matrix
from store import ReelfuseError
from store.entries import Fit

SAMPLES = 1000
BLOCK_VALUES = 2**22
COVERAGE = (2.5, 97.5)
LEAST_GROUPS = 10

Key = tuple[str, str]
"""A model's name and its inputs."""


@dataclass
class Comparison:
    root: Path
    fits: list[Fit]
    examples: Examples
    metric: str

    @cached_property
    def rankings(self) -> dict[str | None, dict[Key, float]]:
        """For each kind of thresholds, the winning kind first: the models' ranking scores, best first."""
        metric = METRICS[self.metric]
        found = {}
        for thresholds in (
            ["fixed", "tuned"] if metric.decided and self.examples.task.has_thresholds else [None]
        ):
            scores = {key: self._ranking_score(fits, thresholds) for key, fits in self._runs.items()}
            found[thresholds] = dict(sorted(scores.items(), key=lambda pair: self._badness(pair[1])))
        leading = {thresholds: next(iter(scores.values())) for thresholds, scores in found.items()}
        if np.isnan(list(leading.values())).all():
            raise ReelfuseError(
                f"{self.metric} is undefined on the {self._basis} rows, which have too few distinct targets. "
                "Give them more rows, or choose another `metric`."
            )
        return dict(sorted(found.items(), key=lambda pair: self._badness(leading[pair[0]])))

    def table(self) -> pa.Table:
        """The experiment's rows of the `comparisons` view."""
        split = "test" if "test" in self.examples.splits else "dev"
        groups = np.unique(self.examples.groups[self.examples.splits == split], return_inverse=True)[1]
        table: list[dict[str, Any]] = []
        for thresholds, ranking in self.rankings.items():
            rows: list[dict[str, Any]] = []
            samples: list[Matrix] = []
            for (model, inputs), ranked_by in ranking.items():
                fits = [fit for fit in self._runs[model, inputs] if fit.fold is None]
                final = [self._scored(fit, split, thresholds) for fit in fits]
                values = np.array([score(METRICS[self.metric], one) for one in final])
                samples.append(resampled(self.metric, final, groups, seed=len(samples)))
                rows.append(
                    {"model": model, "inputs": inputs, "metric": self.metric, "thresholds": thresholds}
                    | {"rank": len(samples), "chosen": not table and not rows}
                    | {"ranked_on": self._basis, "ranked_by": ranked_by, "split": split, "seeds": len(values)}
                    | {"mean": values.mean(), "deviation": values.std(ddof=1) if len(values) > 1 else None}
                    | dict(zip(["low", "high"], interval(samples[-1]), strict=True))
                )
            gaps = [one - samples[0] for one in samples]
            for row, gap, p_value in zip(rows, gaps, [None, *p_values(gaps[1:])], strict=True):
                row |= {"gap": row["mean"] - rows[0]["mean"], "p_value": p_value}
                row |= zip(["gap_low", "gap_high"], interval(gap), strict=True)
            table += rows
        return pa.Table.from_pylist(table)

    @cached_property
    def _runs(self) -> dict[Key, list[Fit]]:
        runs = defaultdict(list)
        for fit in self.fits:
            runs[fit.model, "+".join(fit.inputs)].append(fit)
        return runs

    @property
    def _basis(self) -> str:
        return "held_out" if any(fit.fold is not None for fit in self.fits) else "dev"

    def _ranking_score(self, fits: list[Fit], thresholds: str | None) -> float:
        """Over the folds in which it is defined."""
        chosen = [fit for fit in fits if (fit.fold is None) == (self._basis == "dev")]
        scores = [score(METRICS[self.metric], self._scored(fit, self._basis, thresholds)) for fit in chosen]
        return float(np.nanmean(scores)) if np.isfinite(scores).any() else np.nan

    def _badness(self, value: float) -> float:
        return np.inf if np.isnan(value) else -METRICS[self.metric].sign * value

    def _scored(self, fit: Fit, split: str, thresholds: str | None) -> Scored:
        columns = ["truth", "score", thresholds or "fixed"]
        table = pq.ParquetFile(self.root / fit.predictions).read(["split", "label", *columns])
        table = table.filter(pc.field("split") == split)
        shape = (-1, len(table["label"].unique()))
        return Scored(self.examples.task.kind, *(table[name].to_numpy().reshape(shape) for name in columns))


def resampled(metric: str, runs: list[Scored], groups: Matrix, seed: int) -> Matrix:
    """The mean over resampled seeds, on reweighted rows. All models get the same weights, to pair them."""
    if groups.max() + 1 < LEAST_GROUPS:
        return np.full(SAMPLES, np.nan)
    compute = METRICS[metric].compute
    # A count of predictions is a product with the weights. A curve needs a weight for each cell.
    cells = len(groups) if METRICS[metric].decided else runs[0].truth.size
    values = np.concatenate([[compute(run, w) for run in runs] for w in _weights(groups, cells)], 1)
    drawn = np.random.default_rng(seed).integers(len(runs), size=values.shape)
    return np.take_along_axis(values, drawn, 0).mean(0)


def _weights(groups: Matrix, cells: int) -> Iterator[Matrix]:
    """A Bayesian bootstrap over the groups. Drawing rows would lose rare labels, and with them macro F1."""
    chance, step = np.random.default_rng(0), max(1, BLOCK_VALUES // cells)
    for start in range(0, SAMPLES, step):
        yield chance.standard_exponential((min(step, SAMPLES - start), groups.max() + 1))[:, groups]


def interval(samples: Matrix) -> list[float | None]:
    return np.percentile(samples, COVERAGE).tolist() if np.isfinite(samples).all() else [None, None]


def p_values(gaps: list[Matrix]) -> list[float | None]:
    """Two-sided, with Holm's correction. From the standard error, since a count of samples has a floor."""
    from scipy.special import ndtr

    plain = np.array([2 * ndtr(-abs(gap.mean()) / max(gap.std(), 1e-12)) for gap in gaps])
    order, corrected = np.argsort(plain), np.empty(len(gaps))
    corrected[order] = np.maximum.accumulate(plain[order] * np.arange(len(gaps), 0, -1))
    return [None if np.isnan(one) else min(one, 1.0) for one in corrected.tolist()]
