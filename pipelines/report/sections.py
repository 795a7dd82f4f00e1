"""A report's tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import Any, NamedTuple

from fusion.metrics import METRICS
from fusion.study import results
from fusion.study.results import Table
from pipelines.report.findings import Findings

MAX_LABELS = 60
MAX_FOLDS = 10


class Section(NamedTuple):
    key: str
    title: str
    note: str
    table: Table


def sections(findings: Findings) -> list[Section]:
    """Those that have something to show."""
    return _Tables(findings).sections


@dataclass
class _Tables:
    found: Findings

    @property
    def sections(self) -> list[Section]:
        split, metric, gated = self.found.best["split"], self.found.best["metric"], self.found.gated
        sections = [
            Section(
                "ranking",
                "Ranking",
                f"By {results.caption(self.found.comparisons)}. Intervals and p-values "
                f"resample the {split} rows and the seeds; the p-values are paired, "
                "and corrected for the number of models.",
                results.ranking(self.found.comparisons),
            ),
            Section(
                "published",
                "Beside the published figures",
                "Ours are with fixed thresholds. They compare only on the paper's own data.",
                self._published(),
            ),
            Section(
                "folds",
                "From cross-validation to test",
                f"The {metric} on each fold of the train rows, of models that neither learnt from it nor "
                f"stopped on it. The gap is from the folds' mean to the {split} rows.",
                self._folds(),
            ),
            Section(
                "noise",
                "With noise",
                f"The {split} {metric} of each model, and of its twin that was trained on noisy rows.",
                self._noise(),
            ),
            Section(
                "ablation",
                "Trained on fewer inputs",
                f"The {split} {metric} of the best model for each set of inputs.",
                self._ablation(),
            ),
            Section(
                "removal",
                "With an input taken away",
                f"The {split} {metric} of the same models, when every row lacks one input.",
                self._removal(),
            ),
            Section(
                "labels",
                "By label",
                f"The {split} {self._label_metric} of the best fusion, and of each input alone.",
                self._by_label(),
            ),
            Section(
                "shares",
                "What the gates lean on",
                f"Each input's mean share in {gated and self.found.label(gated)}, over the {split} rows. "
                "Normalized gates stay near even, so it is the differences between labels that tell.",
                self._shares(),
            ),
            Section(
                "metrics", "Every metric", f"On the {split} rows, as a mean over the seeds.", self._metrics()
            ),
        ]
        return [section for section in sections if section.table]

    @cached_property
    def _averages(self) -> dict[tuple[str, str], dict[tuple[Any, ...], float]]:
        return results.averages(self.found.store, self.found.name, self.found.best["split"])

    def _value(
        self,
        row: dict[str, Any],
        metric: str,
        label: str | None = None,
        condition: str | None = None,
        thresholds: str | None = None,
    ) -> float | None:
        found = self._averages[row["model"], row["inputs"]]
        wanted = thresholds or self.found.best["thresholds"] or "fixed"
        return found.get((metric, wanted, label, condition), found.get((metric, None, label, condition)))

    def _published(self) -> Table:
        published = self.found.project.experiments[self.found.name].published
        metrics = list(dict.fromkeys(metric for one in published for metric in one.model_extra or {}))
        table = []
        for one in published:
            row = {"model": one.model, "inputs": "+".join(one.inputs)}
            line: dict[str, Any] = {"model": self.found.label(row)} | (
                {"target": one.target or "all"} if self._amounts else {}
            )
            for metric in metrics:
                line[metric] = self._value(row, metric, one.target, thresholds="fixed")
                line[f"{metric}, published"] = (one.model_extra or {}).get(metric)
            table.append(line)
        return table

    def _folds(self) -> Table:
        best, table = self.found.best, []
        scores = (
            results.by_fold(self.found.store, self.found.name, best["metric"], best["thresholds"])
            if self.found.study.folds
            else {}
        )
        targets: Sequence[str | None] = self._amounts or [None]
        for row, target in product(self.found.ranked if scores else [], targets):
            found = scores[row["model"], row["inputs"], target]
            folds = {f"fold {n + 1}": found.get(f"fold {n + 1}") for n in range(self.found.study.folds)}
            defined, last = [one for one in folds.values() if one is not None], found.get(best["split"])
            mean = fmean(defined) if defined else None
            table.append(
                {"model": self.found.label(row), **({"target": target} if target else {})}
                | (folds if len(folds) <= MAX_FOLDS else {})
                | {"mean": mean, "dev": found.get("dev"), best["split"]: last}
                | {"gap": None if mean is None or last is None else last - mean}
            )
        return table

    def _noise(self) -> Table:
        levels = sorted({level for one in self.found.study.candidates for level in one.noise})
        headings = ["clean training, noisy test", "noisy training, clean test", "both noisy"]
        table = [
            {"model": self.found.label(row), "noise": f"{level:g}", "both clean": row["mean"]}
            | {
                heading: self._value(row, row["metric"], condition=condition)
                for heading, condition in zip(headings, results.noise_conditions(level), strict=True)
            }
            for level, row in product(levels, self.found.ranked)
        ]
        return [line for line in table if any(line[heading] is not None for heading in headings)]

    def _ablation(self) -> Table:
        leaders = {row["inputs"]: row for row in reversed(self.found.ranked)}
        rows = sorted(leaders.values(), key=lambda row: (-row["inputs"].count("+"), row["rank"]))
        return [
            {
                "inputs": row["inputs"].replace("+", " + "),
                "model": row["model"],
                "score": row["mean"],
                "gap to the first": row["gap"],
            }
            for row in rows * (len(rows) > 1)
        ]

    def _removal(self) -> Table:
        conditions = [f"without {name}" for name in self.found.study.inputs]
        return [
            {"model": self.found.label(row), "with all": row["mean"]}
            | {one: self._value(row, row["metric"], condition=one) for one in conditions}
            for row in self.found.ranked
            if "+" in row["inputs"]
        ]

    @property
    def _amounts(self) -> list[str]:
        """The targets, if there are several."""
        return self.found.study.targets if len(self.found.study.targets) > 1 else []

    @property
    def _has_label(self) -> str:
        return "true" if self._amounts else "truth = 1"

    @property
    def _label_metric(self) -> str:
        return self.found.best["metric"] if self._amounts else "f1"

    @cached_property
    def _label_counts(self) -> dict[str, int]:
        query = (
            "SELECT label, count(DISTINCT id) FROM predictions WHERE experiment = ? AND split = ? "
            f"AND model = ? AND {self._has_label} AND label NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1 "
            f"LIMIT {MAX_LABELS}"
        )
        return dict(
            self.found.store.sql(
                query, [self.found.name, self.found.best["split"], self.found.best["model"]]
            ).fetchall()
        )

    def _by_label(self) -> Table:
        shown = [
            *filter(None, [self.found.best_fusion]),
            *(row for row in self.found.ranked if row["model"] == "single"),
        ]
        return [
            {"label": label, "rows": count}
            | {self.found.label(row): self._value(row, self._label_metric, label) for row in shown}
            for label, count in self._label_counts.items()
        ]

    def _shares(self) -> Table:
        if not (gated := self.found.gated):
            return []
        query = (
            "SELECT label, input, avg(share) FROM shares "
            f"JOIN (FROM predictions WHERE {self._has_label} OR label IS NULL) "
            "USING (experiment, model, inputs, seed, split, id) "
            "WHERE experiment = ? AND model = ? AND inputs = ? AND split = ? GROUP BY ALL"
        )
        rows = self.found.store.sql(
            query, [self.found.name, gated["model"], gated["inputs"], gated["split"]]
        ).fetchall()
        shares, names = {(label, name): share for label, name, share in rows}, gated["inputs"].split("+")
        table = [
            {"label": label or "all rows"} | {name: shares[label, name] for name in names}
            for label in self._label_counts or {label for label, _ in shares}
        ]
        return sorted(table, key=lambda line: -line[names[0]])

    def _metrics(self) -> Table:
        return [
            {"model": self.found.label(row)}
            | {name: value for name in METRICS if (value := self._value(row, name)) is not None}
            for row in self.found.ranked
        ]
