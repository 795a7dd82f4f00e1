"""Trained models, read back from a folder or from an experiment's fits."""

import json
from collections.abc import Sequence
from pathlib import Path

from fusion import saving
from fusion.estimator import Estimator
from fusion.models import described
from fusion.study.results import comparisons
from store import ReelfuseError, Store
from store.entries import Fit
from store.errors import choices
from store.states import State


def load(folder: str | Path) -> Estimator:
    """Read a model that `save` wrote."""
    return restored(saving.read(Path(folder, saving.CONFIG), Path(folder, saving.WEIGHTS)))


def trained(
    store: Store,
    experiment: str,
    model: str | None = None,
    inputs: Sequence[str] = (),
) -> Estimator:
    """A model that an experiment trained: by default the one that dev chose, with its first seed.

    `inputs` picks among several of one name, as for `single`. Left out, it means all of them.
    """
    fits, thresholds = _final_fits(store, experiment), None
    if model is None:
        query = "SELECT model, inputs, thresholds FROM comparisons WHERE experiment = ? AND chosen"
        [(model, joined, thresholds)] = store.sql(query, [experiment]).fetchall()
        inputs = joined.split("+")
    estimator = of_fit(store.root, _named(fits, experiment, model, inputs))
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
        kinds = (described(json.loads((store.root / fit.config).read_bytes())) for fit in ranked)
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
    manifest.require_current(experiment)
    return [fit for key in manifest.experiments[experiment].fits if (fit := manifest.fits[key]).fold is None]


def _named(fits: list[Fit], experiment: str, model: str | None, inputs: Sequence[str]) -> Fit:
    named = [fit for fit in fits if fit.model == model]
    if not (found := matching([fit.inputs for fit in named], inputs)):
        listed = "; ".join(dict.fromkeys(f"'{fit.model}' with inputs={fit.inputs}" for fit in fits))
        raise ReelfuseError(f"Name one model of '{experiment}': {listed}.")
    return next(fit for fit in named if fit.inputs == found)


def of_fit(root: Path, fit: Fit) -> Estimator:
    return restored(saving.read(root / fit.config, root / fit.weights))


def restored(state: State) -> Estimator:
    """From an estimator's `state`."""
    return described(state).restore(state["fitted"])
