"""An experiment: its models, trained on stored vectors. It never touches raw media or an encoder."""

from pipelines.project import ExperimentSettings
from pipelines.sources.columns import find
from pipelines.steps.step import Outcome, Step
from store import ReelfuseError
from store.hashing import hash_values
from store.manifest import Experiment, Manifest
from store.writer import Writer

IMPLEMENTATION = 1
"""Raised with any change to training or scoring that changes the numbers."""


class ExperimentStep(Step):
    group = "experiments"

    @property
    def settings(self) -> ExperimentSettings:
        return self.project.experiments[self.name]

    @property
    def description(self) -> str:
        models = ", ".join(dict.fromkeys(model.name for model, _ in self.settings.candidates))
        return f"Predicts {self.settings.target} from {', '.join(self.settings.inputs)} with {models}."

    @property
    def recipe(self) -> str:
        models = [(model.name, model.model_dump(), inputs) for model, inputs in self.settings.candidates]
        return hash_values(IMPLEMENTATION, self.reads, models)

    @property
    def reads(self) -> list[str]:
        settings = self.settings
        return [*settings.inputs, f"{settings.dataset}.{settings.target}", f"{settings.dataset}.split"]

    def build(self, writer: Writer, refresh: bool) -> Outcome:
        from fusion.experiment import fit_missing

        settings, manifest = self.settings, writer.manifest
        for name in settings.inputs:
            if manifest.embeddings[name].dataset != settings.dataset:
                raise ReelfuseError(
                    f"Its input '{name}' was made from another dataset. Materialize that first."
                )
        target = find(settings.target, manifest.datasets[settings.dataset].columns, "target")
        origin = self.origin(manifest, {})
        candidates = [(model.model_copy(), inputs) for model, inputs in settings.candidates]
        fits, trained = fit_missing(writer, candidates, target, hash_values(IMPLEMENTATION, origin.reads))
        return _outcome(Experiment(origin=origin, version=hash_values(fits), fits=fits), trained)

    def unchanged(self, manifest: Manifest) -> Outcome:
        return _outcome(manifest.experiments[self.name], 0)


def _outcome(asset: Experiment, trained: int) -> Outcome:
    reused = len(asset.fits) - trained
    return Outcome(
        asset,
        f"{trained} models trained, {reused} reused",
        {"models_trained": trained, "models_reused": reused},
    )
