"""Fusion of sketches: each input is hashed by random hyperplanes, and a network reads the codes."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fusion.estimator import Predictor, Watch
from fusion.inputs import Inputs, Rows, Source
from fusion.models.networks import Early
from fusion.sketches import Depth, Sketcher, Width
from fusion.tasks import Matrix, Task
from store.states import State


@dataclass
class Sketched(Predictor):
    sketchers: list[Sketcher]
    binary: bool
    network: Predictor

    def __post_init__(self) -> None:
        self.history = self.network.history

    def outputs(self, x: Inputs) -> Matrix:
        return self.network.outputs(_sketched(self.sketchers, self.binary, x))

    def features(self, x: Inputs) -> Matrix | None:
        return self.network.features(_sketched(self.sketchers, self.binary, x))

    def state(self) -> State:
        return {"sketchers": list(map(vars, self.sketchers)), "network": self.network.state()}


class Sketch(Early):
    name = "sketch"
    binary: ClassVar[bool] = False

    depth: Depth = 128
    width: Width = 128

    def learn(self, task: Task, train: Rows, dev: Rows, watch: Watch | None = None) -> Predictor:
        sketchers = []
        for i, (name, values) in enumerate(train.x.widths.items()):
            blocks = (some.values(name) for some in train.x.take(train.x.present[:, i]).chunks())
            sketchers.append(Sketcher.fit(blocks, values, self.depth, self.width, self.seed + i))
        train, dev = (replace(rows, x=_sketched(sketchers, self.binary, rows.x)) for rows in (train, dev))
        return Sketched(sketchers, self.binary, super().learn(task, train, dev, watch))

    def rebuild(self, task: Task, widths: list[int], state: State) -> Predictor:
        width = self.depth * (self.width.bit_length() - 1 if self.binary else self.width)
        network = super().rebuild(task, [width] * len(widths), state["network"])
        return Sketched([Sketcher(**one) for one in state["sketchers"]], self.binary, network)


class BinarySketch(Sketch):
    """One bit for each hyperplane, in place of one cell for each group of them."""

    name = "binary_sketch"
    binary = True


def _sketched(sketchers: list[Sketcher], binary: bool, x: Inputs) -> Inputs:
    from scipy.sparse import vstack

    sources = {}
    for name, sketcher, present in zip(x.sources, sketchers, x.present.T, strict=True):
        blocks = [(sketcher.bits if binary else sketcher.cells)(some.values(name)) for some in x.chunks()]
        sources[name] = Source(np.concatenate(blocks) if binary else vstack(blocks, "csr"), present)
    return Inputs(sources, np.arange(len(x)))
