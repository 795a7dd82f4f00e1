"""The registry of fusion models, by the name that `models = […]` takes, and the way back from saved ones."""

import json
from collections.abc import Sequence
from pathlib import Path

from fusion import saving
from fusion.estimator import Estimator
from fusion.models.auto import Auto
from fusion.models.forest import Forest
from fusion.models.kernel import Kernel
from fusion.models.late import Average, Late
from fusion.models.linear import Logistic
from fusion.models.memorability import Memorability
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
from fusion.models.readers import CNN, LSTM, RNN, AlexNet, GoogLeNet, Neutrosophic, TextCNN
from fusion.models.sketched import BinarySketch, Sketch
from fusion.models.support import SVM
from fusion.registry import Registry
from fusion.study.results import comparisons
from store import ReelfuseError, Store
from store.errors import choices
from store.manifest import Fit
from store.states import State

_ALL: list[type[Estimator]] = [
    Auto,
    *(GMU, Concat, LinearSum, Average, MixtureOfExperts),
    *(Early, Late, Sketch, BinarySketch),
    *(StackedGMU, Attention, Bilinear, Logistic, Kernel, SVM, Forest, Single),
    *(RNN, LSTM, Memorability, TextCNN, CNN, AlexNet, GoogLeNet, Neutrosophic),
]
MODELS = Registry("models", Estimator, {model.name: model for model in _ALL})


def load(folder: str | Path) -> Estimator:
    """Read a model that `save` wrote."""
    return restored(saving.read(Path(folder, saving.CONFIG), Path(folder, saving.WEIGHTS)))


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
    fits, thresholds = _final_fits(store, experiment), None
    if model is None:
        query = "SELECT model, inputs, thresholds FROM comparisons WHERE experiment = ? AND chosen"
        [(model, joined, thresholds)] = store.sql(query, [experiment]).fetchall()
        inputs = joined.split("+")
    estimator = of_fit(store.root, _named(fits, experiment, model, inputs, seed))
    estimator.thresholds = thresholds or estimator.thresholds
    return estimator


def network_of(store: Store, experiment: str, model: str | None, inputs: Sequence[str]) -> Fit:
    """The fit whose vectors are wanted: by default, of the networks with most inputs, dev's first."""
    fits = _final_fits(store, experiment)
    if model is None:
        ranked = [
            _named(fits, experiment, one["model"], one["inputs"].split("+"))
            for one in comparisons(store, experiment)
        ]
        kinds = (MODELS[json.loads((store.root / fit.config).read_bytes())["model"]] for fit in ranked)
        networks = [fit for fit, kind in zip(ranked, kinds, strict=True) if kind.has_features]
        networks = [fit for fit in networks if not inputs or set(inputs) == set(fit.inputs)]
        if not networks:
            raise ReelfuseError(f"No model of '{experiment}' is a network that makes one vector of a row.")
        return max(networks, key=lambda fit: len(fit.inputs))
    return _named(fits, experiment, model, inputs)


def matching(trained_on: list[list[str]], inputs: Sequence[str]) -> list[str] | None:
    """Among the inputs of models of one name, those that are meant. To name none means all."""
    wanted = set(inputs) or {name for names in trained_on for name in names}
    return next((names for names in trained_on if set(names) == wanted), None)


def _final_fits(store: Store, experiment: str) -> list[Fit]:
    manifest = store.manifest
    if experiment not in manifest.experiments:
        raise ReelfuseError(f"No experiment '{experiment}'. {choices(experiment, manifest.experiments)}")
    if manifest.outdated(experiment):
        raise ReelfuseError(f"The inputs of '{experiment}' have changed. Run `reelfuse run {experiment}`.")
    return [fit for key in manifest.experiments[experiment].fits if (fit := manifest.fits[key]).fold is None]


def _named(
    fits: list[Fit], experiment: str, model: str | None, inputs: Sequence[str], seed: int | None = None
) -> Fit:
    named = [fit for fit in fits if fit.model == model and seed in (None, fit.seed)]
    if not (found := matching([fit.inputs for fit in named], inputs)):
        listed = "; ".join(dict.fromkeys(f"'{fit.model}' with inputs={fit.inputs}" for fit in fits))
        raise ReelfuseError(f"Name one model of '{experiment}': {listed}.")
    return next(fit for fit in named if fit.inputs == found)


def of_fit(root: Path, fit: Fit) -> Estimator:
    return restored(saving.read(root / fit.config, root / fit.weights))


def restored(state: State) -> Estimator:
    """From an estimator's `state`."""
    if state["model"] not in MODELS:
        raise ReelfuseError(f"The model is a '{state['model']}'. Install the package that adds those.")
    return MODELS[state["model"]](**state["settings"]).restore(state["fitted"])
