"""What a report says about one experiment, as plain tables."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import Any, NamedTuple

from fusion.metrics import METRICS
from fusion.study import leaks, results
from fusion.study.plan import Study
from fusion.study.results import Table
from pipelines.project import Project
from store import Store
from store.manifest import Fit

MAX_LABELS = 60
MAX_FOLDS = 10


class Section(NamedTuple):
    key: str
    title: str
    note: str
    table: Table


@dataclass
class Findings:
    project: Project
    store: Store
    name: str

    @property
    def study(self) -> Study:
        return self.project.experiments[self.name].study

    @cached_property
    def comparisons(self) -> Table:
        return results.comparisons(self.store, self.name)

    @property
    def best(self) -> dict[str, Any]:
        return self.comparisons[0]

    @property
    def ranked(self) -> Table:
        """Each model once, with the thresholds that dev chose."""
        return [row for row in self.comparisons if row["thresholds"] == self.best["thresholds"]]

    @property
    def best_fusion(self) -> dict[str, Any] | None:
        return next((row for row in self.ranked if "+" in row["inputs"]), None)

    @cached_property
    def fits(self) -> dict[tuple[str, str], list[Fit]]:
        """Each model's fits on all the train rows, by its name and inputs."""
        manifest, found = (
            self.store.manifest,
            {(row["model"], row["inputs"]): list[Fit]() for row in self.ranked},
        )
        for fit in (manifest.fits[key] for key in manifest.experiments[self.name].fits):
            if fit.fold is None:
                found[fit.model, "+".join(fit.inputs)].append(fit)
        return found

    def saved(self, fit: Fit) -> dict[str, Any]:
        return json.loads((self.store.root / fit.config).read_bytes())

    def kind(self, row: dict[str, Any]) -> type:
        return next(type(one.model) for one in self.study.candidates if one.name == row["model"])

    def label(self, row: dict[str, Any]) -> str:
        """A short name for a model."""
        whole = row["inputs"] == "+".join(self.study.inputs) and row["model"] != "single"
        return (
            row["model"]
            if whole
            else f"{row['inputs']} alone"
            if row["model"] == "single"
            else results.title(row)
        )

    @property
    def recommendation(self) -> list[str]:
        return results.recommendation(self.comparisons)

    @property
    def cautions(self) -> list[str]:
        manifest, study = self.store.manifest, self.study
        encoders = {name: manifest.encoder(name) for name in study.inputs}
        return [
            *map(str, leaks.near_duplicates(self.store, study.dataset, study.inputs)),
            *leaks.giveaways(self.store, self.name),
            *(
                f"{name} is transductive: its graph holds the dev and test rows, though none of their labels"
                for name, encoder in encoders.items()
                if encoder.get("transductive")
            ),
            *(
                f"{name} is from a network that has learnt the train rows' labels, so a model over it "
                "trusts it more than new rows bear out. It has seen no test row"
                for name, encoder in encoders.items()
                if encoder.get("in_sample")
            ),
            *["There are no test rows, so the scores are from the rows that made every choice"]
            * (self.best["split"] != "test"),
        ]

    @property
    def sections(self) -> list[Section]:
        split, metric = self.best["split"], self.best["metric"]
        sections = [
            Section(
                "ranking",
                "Ranking",
                f"By {results.caption(self.comparisons)}. Intervals and p-values resample the {split} rows "
                "and the seeds; the p-values are paired, and corrected for the number of models.",
                results.ranking(self.comparisons),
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
                f"Each input's mean share in {self.gated and self.label(self.gated)}, over the {split} rows. "
                "Normalized gates stay near even, so it is the differences between labels that tell.",
                self._shares(),
            ),
            Section(
                "metrics", "Every metric", f"On the {split} rows, as a mean over the seeds.", self._metrics()
            ),
        ]
        return [section for section in sections if section.table]

    @property
    def gated(self) -> dict[str, Any] | None:
        return next(
            (
                row
                for row in self.ranked
                if "+" in row["inputs"] and self.fits[row["model"], row["inputs"]][0].shares
            ),
            None,
        )

    @cached_property
    def _averages(self) -> dict[tuple[str, str], dict[tuple[Any, ...], float]]:
        return results.averages(self.store, self.name, self.best["split"])

    def _value(
        self,
        row: dict[str, Any],
        metric: str,
        label: str | None = None,
        condition: str | None = None,
        thresholds: str | None = None,
    ) -> float | None:
        found = self._averages[row["model"], row["inputs"]]
        wanted = thresholds or self.best["thresholds"] or "fixed"
        return found.get((metric, wanted, label, condition), found.get((metric, None, label, condition)))

    def _published(self) -> Table:
        published = self.project.experiments[self.name].published
        metrics = list(dict.fromkeys(metric for one in published for metric in one.model_extra or {}))
        table = []
        for one in published:
            row = {"model": one.model, "inputs": "+".join(one.inputs)}
            line: dict[str, Any] = {"model": self.label(row)} | (
                {"target": one.target or "all"} if self._amounts else {}
            )
            for metric in metrics:
                line[metric] = self._value(row, metric, one.target, thresholds="fixed")
                line[f"{metric}, published"] = (one.model_extra or {}).get(metric)
            table.append(line)
        return table

    def _folds(self) -> Table:
        best, table = self.best, []
        scores = (
            results.by_fold(self.store, self.name, best["metric"], best["thresholds"])
            if self.study.folds
            else {}
        )
        targets: Sequence[str | None] = self._amounts or [None]
        for row, target in product(self.ranked if scores else [], targets):
            found = scores[row["model"], row["inputs"], target]
            folds = {f"fold {n + 1}": found.get(f"fold {n + 1}") for n in range(self.study.folds)}
            defined, last = [one for one in folds.values() if one is not None], found.get(best["split"])
            mean = fmean(defined) if defined else None
            table.append(
                {"model": self.label(row), **({"target": target} if target else {})}
                | (folds if len(folds) <= MAX_FOLDS else {})
                | {"mean": mean, "dev": found.get("dev"), best["split"]: last}
                | {"gap": None if mean is None or last is None else last - mean}
            )
        return table

    def _noise(self) -> Table:
        levels = sorted({level for one in self.study.candidates for level in one.noise})
        headings = ["clean training, noisy test", "noisy training, clean test", "both noisy"]
        table = [
            {"model": self.label(row), "noise": f"{level:g}", "both clean": row["mean"]}
            | {
                heading: self._value(row, row["metric"], condition=condition)
                for heading, condition in zip(headings, results.noise_conditions(level), strict=True)
            }
            for level, row in product(levels, self.ranked)
        ]
        return [line for line in table if any(line[heading] is not None for heading in headings)]

    def _ablation(self) -> Table:
        leaders = {row["inputs"]: row for row in reversed(self.ranked)}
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
        conditions = [f"without {name}" for name in self.study.inputs]
        return [
            {"model": self.label(row), "with all": row["mean"]}
            | {one: self._value(row, row["metric"], condition=one) for one in conditions}
            for row in self.ranked
            if "+" in row["inputs"]
        ]

    @property
    def _amounts(self) -> list[str]:
        """The targets, if there are several."""
        return self.study.targets if len(self.study.targets) > 1 else []

    @property
    def _has_label(self) -> str:
        return "true" if self._amounts else "truth = 1"

    @property
    def _label_metric(self) -> str:
        return self.best["metric"] if self._amounts else "f1"

    @cached_property
    def _label_counts(self) -> dict[str, int]:
        query = (
            "SELECT label, count(DISTINCT id) FROM predictions WHERE experiment = ? AND split = ? "
            f"AND model = ? AND {self._has_label} AND label NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1 "
            f"LIMIT {MAX_LABELS}"
        )
        return dict(self.store.sql(query, [self.name, self.best["split"], self.best["model"]]).fetchall())

    def _by_label(self) -> Table:
        shown = [*filter(None, [self.best_fusion]), *(row for row in self.ranked if row["model"] == "single")]
        return [
            {"label": label, "rows": count}
            | {self.label(row): self._value(row, self._label_metric, label) for row in shown}
            for label, count in self._label_counts.items()
        ]

    def _shares(self) -> Table:
        if not (gated := self.gated):
            return []
        query = (
            "SELECT label, input, avg(share) FROM shares "
            f"JOIN (FROM predictions WHERE {self._has_label} OR label IS NULL) "
            "USING (experiment, model, inputs, seed, split, id) "
            "WHERE experiment = ? AND model = ? AND inputs = ? AND split = ? GROUP BY ALL"
        )
        rows = self.store.sql(query, [self.name, gated["model"], gated["inputs"], gated["split"]]).fetchall()
        shares, names = {(label, name): share for label, name, share in rows}, gated["inputs"].split("+")
        table = [
            {"label": label or "all rows"} | {name: shares[label, name] for name in names}
            for label in self._label_counts or {label for label, _ in shares}
        ]
        return sorted(table, key=lambda line: -line[names[0]])

    def _metrics(self) -> Table:
        return [
            {"model": self.label(row)}
            | {name: value for name in METRICS if (value := self._value(row, name)) is not None}
            for row in self.ranked
        ]
