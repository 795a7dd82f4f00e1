"""The registry of fusion models. Each builds its unit from `fusion.layers` only when it is needed."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fusion.estimator import CONFIG, WEIGHTS, Estimator
from store import ReelfuseError, Store
from store.errors import choices

if TYPE_CHECKING:
    from torch import nn


class GMU(Estimator):
    """A gated multimodal unit: for each row, gates decide how much each input counts."""

    name = "gmu"

    def unit(self, widths: list[int]) -> "nn.Module":
        from fusion.layers.gmu import GatedUnit

        return GatedUnit(widths, self.hidden)


class Concat(Estimator):
    """The head over the inputs side by side."""

    name = "concat"

    def unit(self, widths: list[int]) -> "nn.Module":
        from fusion.layers.concat import Concatenation

        return Concatenation(widths)


class Single(Concat):
    """The head over one input: what a fusion model has to beat. An experiment trains one for each input."""

    name = "single"


MODELS: dict[str, type[Estimator]] = {model.name: model for model in (GMU, Concat, Single)}


def load(folder: str | Path) -> Estimator:
    """Read a model that `save` wrote."""
    return _restore(Path(folder, CONFIG), Path(folder, WEIGHTS))


def trained(store: Store, experiment: str, model: str = "gmu", inputs: Sequence[str] = ()) -> Estimator:
    """A model that an experiment trained. `inputs` picks among several, as for `single`."""
    manifest = store.manifest
    if experiment not in manifest.experiments:
        raise ReelfuseError(f"No experiment '{experiment}'. {choices(experiment, manifest.experiments)}")
    fits = [manifest.fits[key] for key in manifest.experiments[experiment].fits]
    found = [fit for fit in fits if fit.model == model and (not inputs or fit.inputs == list(inputs))]
    if len(found) != 1:
        listed = "; ".join(f"'{fit.model}' with inputs={fit.inputs}" for fit in fits)
        raise ReelfuseError(f"Name one model of '{experiment}': {listed}.")
    if manifest.outdated(experiment):
        raise ReelfuseError(f"The inputs of '{experiment}' have changed. Run `reelfuse run {experiment}`.")
    return _restore(store.root / found[0].config, store.root / found[0].weights)


def _restore(config: Path, weights: Path) -> Estimator:
    content = json.loads(config.read_bytes())
    return MODELS[content["model"]].restore(content, weights)
