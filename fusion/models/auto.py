"""The default model: several kinds of model, blended by their out-of-fold predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, count, islice
from typing import Any

import numpy as np
from pydantic import Field
from tqdm import tqdm

from fusion import folds
from fusion.blending import Blend
from fusion.estimator import Estimator, Predictor, Thresholds, Watch
from fusion.inputs import Inputs, Rows
from fusion.models.kernel import Kernel
from fusion.models.linear import Logistic
from fusion.models.members import Member, out_of_fold
from fusion.models.networks import GMU, Attention, Bilinear, Early
from fusion.tasks import Matrix, Task
from store.states import State

Trial = list[tuple[Estimator, list[str]]]


# The blend has learnt what to do without an input only if this many of its rows lacked it.
SEEN_MISSING = 50
KEPT_ROWS = 5000


@dataclass
class Blended(Predictor):
    task: Task
    members: list[Member]
    blend: Blend
    expected: Matrix
    """[inputs]: those that next to no train row lacked."""
    unseen: Matrix
    """[members, rows, labels]: out-of-fold outputs for some train rows, whose targets are `y`."""
    y: Matrix

    def outputs(self, x: Inputs) -> Matrix:
        """Without an expected input, the usual blend would pass its members' doubt off as a "no"."""
        outputs = np.stack([member.outputs(x) for member in self.members])
        blended, lacking = self.blend.apply(self.task, outputs), self.expected & ~x.present
        for pattern in np.unique(lacking[lacking.any(1)], axis=0):
            names, rows = set(compress(x.sources, pattern)), (lacking == pattern).all(1)
            if able := [n for n, member in enumerate(self.members) if names.isdisjoint(member.widths)]:
                blend = Blend.fit(self.task, self.unseen[able].astype(float), self.y)
                blended[rows] = blend.apply(self.task, outputs[able][:, rows])
        return blended

    def shares(self, x: Inputs) -> Matrix | None:
        """Those of its first gated member. An input that that one does not read has none."""
        for member in self.members:
            if len(member.widths) > 1 and (found := member.shares(x)) is not None:
                shares = np.zeros((len(x), len(x.sources)))
                shares[:, [list(x.sources).index(name) for name in member.widths]] = found
                return shares
        return None

    def features(self, x: Inputs) -> Matrix | None:
        """Those of its first network."""
        return next((found for one in self.members if (found := one.features(x)) is not None), None)

    def state(self) -> State:
        parts = {"members": [member.state() for member in self.members], "blend": vars(self.blend)}
        return parts | {"expected": self.expected, "unseen": self.unseen, "y": self.y}


class Auto(Estimator):
    """The blend weighs each trial by what it adds, and its outputs are calibrated probabilities."""

    name = "auto"
    calibrated = True
    has_features = True

    trials: int = Field(5, ge=1, le=100)
    folds: int = Field(5, ge=2, le=20)
    thresholds: Thresholds = "tuned"

    def learn(self, task: Task, train: Rows, dev: Rows, watch: Watch | None = None) -> Predictor:
        fold_of = folds.up_to(task, train, self.folds, self.seed)
        tried = [one for trial in islice(_portfolio(train.x), self.trials) for one in trial]
        members, outputs = [], []
        for number, (model, names) in enumerate(
            tqdm(tried, self.name, unit=" models", leave=False, disable=None)
        ):
            seeded = model.changed(seed=(self.seed * 1000 + number) % 2**31)
            member, unseen = out_of_fold(task, seeded, train.only(names), dev.only(names), fold_of)
            members.append(member)
            outputs.append(unseen)
        stacked, kept = (
            np.stack(outputs),
            np.random.default_rng(self.seed).permutation(len(train))[:KEPT_ROWS],
        )
        expected = (~train.x.present).sum(0) < SEEN_MISSING
        blend = Blend.fit(task, stacked, train.y)
        return Blended(task, members, blend, expected, stacked[:, kept].astype(np.float32), train.y[kept])

    def rebuild(self, task: Task, widths: list[int], state: State) -> Predictor:
        members = [Member.rebuild(task, one) for one in state["members"]]
        return Blended(task, members, Blend(**state["blend"]), state["expected"], state["unseen"], state["y"])


def _portfolio(x: Inputs) -> Iterator[Trial]:
    """In the order of what each added in cross-validation on film genres. The networks skip sparse inputs."""
    every, dense = list(x.sources), list(x.dense_widths)
    # Dropping one of a handful of values is not noise, but the loss of the fact.
    noise = 0.4 if max(x.dense_widths.values(), default=0) > 64 else 0
    shared: dict[str, Any] = {"input_dropout": noise, "modality_dropout": 0.1, "learning_rate": 0.002}

    def alone(name: str) -> Estimator:
        if name not in dense:
            return Logistic(c=0.01)
        return Early(
            layers=1, hidden=256, dropout=0.5, input_dropout=0.3 * (x.widths[name] > 64), learning_rate=0.002
        )

    yield [(Kernel(), every)]
    if dense:
        yield [(Early(layers=1, hidden=1024, dropout=0.5, input_dropout=noise), dense)]
    if len(every) > 1 or not dense:
        yield [(alone(name), [name]) for name in every]
    for hidden in count(256, 64) if dense else []:
        yield [(GMU(gate="features", hidden=min(hidden, 768), **shared), dense)]
        yield [(Bilinear(hidden=min(hidden, 512), **shared), dense)]
        yield [(Attention(hidden=min(hidden, 768), **shared), dense)]
