"""An experiment: its models, trained on stored vectors. It never touches raw media or an encoder."""

from functools import partial

from fusion.study.plan import Here, Spread, Study
from pipelines.runtime.cluster import Cluster
from pipelines.runtime.engines import torch_devices
from pipelines.runtime.workers import Workers
from pipelines.sources.columns import find
from pipelines.steps.joined import embedding_step
from pipelines.steps.step import Outcome, Step
from store import ReelfuseError, Store
from store.entries import Experiment, Index
from store.hashing import hash_values
from store.manifest import Manifest
from store.quoting import identifier
from store.writer import Writer

IMPLEMENTATION = 3
"""Raised with any change to training or scoring that changes the numbers."""


class ExperimentStep(Step):
    group = "experiments"

    @property
    def study(self) -> Study:
        return self.project.experiments[self.name].study

    @property
    def description(self) -> str:
        models = ", ".join(dict.fromkeys(one.name for one in self.study.candidates))
        return f"Predicts {self.study.target} from {', '.join(self.study.inputs)} with {models}."

    @property
    def recipe(self) -> str:
        settings = vars(self.study) | {
            "candidates": [[one.identity, one.noise] for one in self.study.candidates]
        }
        return hash_values(IMPLEMENTATION, settings)

    @property
    def reads(self) -> list[str]:
        study = self.study
        columns = filter(None, [*study.targets, "split", study.group])
        return [*study.inputs, *(f"{study.dataset}.{column}" for column in columns)]

    def build(self, writer: Writer, refresh: bool) -> Outcome:
        from fusion.study.running import Run

        study, manifest = self.study, writer.manifest
        for name in study.inputs:
            if manifest.embeddings[name].dataset != study.dataset:
                raise ReelfuseError(
                    f"Its input '{name}' was made from another dataset. Materialize that first."
                )
        for target in study.targets:
            find(target, manifest.datasets[study.dataset].columns, "target")
        self._check_dev_rows(Store(writer.root))
        origin = self.origin(manifest, {})
        data = hash_values(IMPLEMENTATION, origin.reads, study.targets, study.task, study.group)
        run = Run(writer, self.name, study, data, partial(self._refitted, writer), self._spread())
        file = run.complete()
        asset = Experiment(
            origin=origin,
            version=hash_values(run.fits, file),
            file=file,
            fits=run.fits,
            searches=run.searches,
        )
        return _outcome(asset, run.trained)

    def unchanged(self, manifest: Manifest) -> Outcome:
        return _outcome(manifest.experiments[self.name], 0)

    def _check_dev_rows(self, store: Store) -> None:
        """Train rows that stand in for dev rows follow the target, so another's network has seen ours."""
        study = self.study
        for name in (name for name in self.project.behind(self.name) if name in self.project.experiments):
            other = self.project.experiments[name].study
            dev = f"FROM {identifier(study.dataset)} WHERE split = 'dev' LIMIT 1"
            if (other.targets, other.group) != (study.targets, study.group) and not store.sql(dev).fetchall():
                raise ReelfuseError(
                    f"It reads what '{name}' has learnt, so {study.dataset} needs dev rows of its own."
                )

    def _spread(self) -> Spread:
        if self.study.seeds == 1 and not any(one.search for one in self.study.candidates):
            return Here()
        if self.project.ray:
            return Cluster(self.project.ray)
        return Here() if (devices := torch_devices()) == ["cpu"] else Workers(devices)

    def _refitted(self, writer: Writer, held: list[str]) -> dict[str, Index]:
        steps = (embedding_step(self.project, name) for name in self.study.inputs)
        return {step.name: step.refitted(writer, held, self.name) for step in steps if step.is_fitted}


def _outcome(asset: Experiment, trained: int) -> Outcome:
    reused = len(asset.fits) - trained
    return Outcome(
        asset,
        f"{trained} models trained, {reused} reused",
        {"models_trained": trained, "models_reused": reused},
    )
