"""The registry of fusion models, by the name that `models = […]` takes, and the way back from saved ones."""

from collections.abc import Sequence
from pathlib import Path

from fusion import saving
from fusion.estimator import Estimator
from fusion.models.auto import Auto
from fusion.models.kernel import Kernel
from fusion.models.late import Average, Late
from fusion.models.linear import Logistic
from fusion.models.networks import (
    GMU,
    Attention,
    Bilinear,
    Concat,
    Early,
    LinearSum,
    MixtureOfExperts,
    Single,
    StackedGMU,
)
from fusion.models.sketched import BinarySketch, Sketch
from store import ReelfuseError, Store
from store.errors import choices

_ALL: list[type[Estimator]] = [
    Auto,
    *(GMU, Concat, LinearSum, Average, MixtureOfExperts),
    *(Early, Late, Sketch, BinarySketch),
    *(StackedGMU, Attention, Bilinear, Logistic, Kernel, Single),
]
MODELS = {model.name: model for model in _ALL}


def load(folder: str | Path) -> Estimator:
    """Read a model that `save` wrote."""
    return _restore(Path(folder, saving.CONFIG), Path(folder, saving.WEIGHTS))


def trained(
    store: Store,
    experiment: str,
    model: str | None = None,
    inputs: Sequence[str] = (),
    seed: int | None = None,
) -> Estimator:
    """A model that an experiment trained: by default the one that dev chose, with its first seed.

    `inputs` picks among several of one name, as for `single`. Left out, it means all of them.
    """
    manifest = store.manifest
    if experiment not in manifest.experiments:
        raise ReelfuseError(f"No experiment '{experiment}'. {choices(experiment, manifest.experiments)}")
    if manifest.outdated(experiment):
        raise ReelfuseError(f"The inputs of '{experiment}' have changed. Run `reelfuse run {experiment}`.")
    fits = [fit for key in manifest.experiments[experiment].fits if (fit := manifest.fits[key]).fold is None]
    thresholds = None
    if model is None:
        query = "SELECT model, inputs, thresholds FROM comparisons WHERE experiment = ? AND chosen"
        [(model, joined, thresholds)] = store.sql(query, [experiment]).fetchall()
        inputs = joined.split("+")
    named = [fit for fit in fits if fit.model == model and seed in (None, fit.seed)]
    wanted = set(inputs) or {name for fit in named for name in fit.inputs}
    if not (found := [fit for fit in named if set(fit.inputs) == wanted]):
        listed = "; ".join(dict.fromkeys(f"'{fit.model}' with inputs={fit.inputs}" for fit in fits))
        raise ReelfuseError(f"Name one model of '{experiment}': {listed}.")
    restored = _restore(store.root / found[0].config, store.root / found[0].weights)
    restored.thresholds = thresholds or restored.thresholds
    return restored


def _restore(config: Path, weights: Path) -> Estimator:
    state = saving.read(config, weights)
    return MODELS[state["model"]](**state["settings"]).restore(state["fitted"])
