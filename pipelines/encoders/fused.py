"""Encoder `fused`: the vector that an experiment's network makes of a row. `paint` builds on it."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from more_itertools import chunked
from pydantic import Field

from fusion.estimator import Estimator
from fusion.fits import restored
from fusion.inputs import Inputs
from pipelines.encoders.encoder import Stateful, Takes
from pipelines.runtime.session import Array, Item, Results
from store import ReelfuseError
from store.states import State

BATCH = 512


class Joined(Stateful):
    """Takes a row of several embeddings, and perhaps a network that was trained on them."""

    model: str | None = None
    """One of the experiment's. Left out, it is dev's first among the networks with most inputs."""
    inputs: tuple[str, ...] = ()
    """Chooses among models of one name."""
    slice: float = Field(1, gt=0, le=1)
    """The share of the train rows that the network learns from. Below 1, those rows get no vector."""

    @property
    def takes(self) -> Takes:
        return "inputs"

    @property
    def joins(self) -> list[str]:
        """The embeddings that it reads besides those of `from`."""
        return []

    @abstractmethod
    def fit(self, network: Estimator | None, train: Inputs) -> State: ...


class Fused(Joined):
    name = "fused"

    def fit(self, network: Estimator | None, train: Inputs) -> State:
        assert network
        return {"network": network.state()}

    def encode(self, state: State, items: Iterable[Item]) -> Results:
        network = restored(state["network"])
        for hashes, x in batches(items):
            yield from zip(hashes, features(network, x), strict=True)


def batches(items: Iterable[Item]) -> Iterator[tuple[list[str], Inputs]]:
    """Each item is one row of the same `Inputs`."""
    for some in chunked(items, BATCH):
        rows = np.concatenate([item.value.rows for item in some])
        yield [item.hash for item in some], replace(some[0].value, rows=rows)


def features(network: Estimator, x: Inputs) -> Array:
    if (found := network.fitted.predictor.features(x.only(list(network.fitted.widths)))) is None:
        raise ReelfuseError(
            f"Model `{network.name}` makes no one vector of a row. Name a network as `model`."
        )
    return found
