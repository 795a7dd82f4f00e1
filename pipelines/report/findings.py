"""What a report says about one experiment."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fusion.study import leaks, results
from fusion.study.plan import Study
from fusion.study.results import Table
from pipelines.project import Project
from store import Store
from store.entries import Fit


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
        encoders = {
            name: manifest.encoder(name)
            for name in self.project.behind(self.name)
            if name in manifest.embeddings
        }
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
    def gated(self) -> dict[str, Any] | None:
        return next(
            (
                row
                for row in self.ranked
                if "+" in row["inputs"] and self.fits[row["model"], row["inputs"]][0].shares
            ),
            None,
        )
