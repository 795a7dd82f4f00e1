"""Late fusion: a model for each input, whose outputs are averaged or handed to a learned combiner."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from fusion import folds
from fusion.estimator import Estimator, Predictor, Watch
from fusion.inputs import Inputs, Rows, Source
from fusion.models.members import Member, out_of_fold
from fusion.models.networks import Early, Single
from fusion.models.neural import Options
from fusion.tasks import Matrix, Task
from store.states import State

# The paper's combiner has 20 units for its 12 classes.
COMBINER_UNITS, UNITS_PER_LABEL = 20, 4


@dataclass
class Mean(Predictor):
    members: list[Member]

    def outputs(self, x: Inputs) -> Matrix:
        return mean_of_present(x, [member.outputs(x) for member in self.members])

    def state(self) -> State:
        return {"members": [member.state() for member in self.members]}


def mean_of_present(x: Inputs, outputs: list[Matrix]) -> Matrix:
    """Of a model for each input, over the inputs that a row has."""
    weights = x.present | ~x.present.any(1, keepdims=True)
    return (np.stack(outputs, 1) * weights[..., None]).sum(1) / weights.sum(1, keepdims=True)


class Average(Options):
    """The mean of the probabilities of the inputs that a row has."""

    name = "average"

    def learn(self, task: Task, train: Rows, dev: Rows, watch: Watch | None = None) -> Predictor:
        model = Single(**self.network_options)
        alone = ((train.only([name]), dev.only([name])) for name in train.x.sources)
        return Mean([Member(model, rows.x.widths, [model.learn(task, rows, held)]) for rows, held in alone])

    def rebuild(self, task: Task, widths: list[int], state: State) -> Predictor:
        return Mean([Member.rebuild(task, one) for one in state["members"]])


@dataclass
class Combined(Predictor):
    task: Task
    members: list[Member]
    combiner: Member

    def outputs(self, x: Inputs) -> Matrix:
        return self.combiner.outputs(_as_inputs(self.task, [one.outputs(x) for one in self.members], x))

    def attention(self, x: Inputs) -> dict[str, list[Matrix]]:
        return {name: rows for one in self.members for name, rows in one.attention(x).items()}

    def state(self) -> State:
        return {"members": [member.state() for member in [*self.members, self.combiner]]}

    @classmethod
    def rebuild(cls, task: Task, state: State) -> "Combined":
        *members, combiner = (Member.rebuild(task, one) for one in state["members"])
        return cls(task, members, combiner)


def stack(task: Task, model: Estimator, combiner: Estimator, train: Rows, dev: Rows, count: int) -> Combined:
    """The combiner learns from out-of-fold outputs, which are no better than those for new rows."""
    fold_of = folds.up_to(task, train, count, model.seed)
    alone = [out_of_fold(task, model, train.only([n]), dev.only([n]), fold_of) for n in train.x.sources]
    members = [member for member, _ in alone]
    stacked = replace(train, x=_as_inputs(task, [outputs for _, outputs in alone], train.x))
    stacked_dev = replace(dev, x=_as_inputs(task, [one.outputs(dev.x) for one in members], dev.x))
    learnt = combiner.learn(task, stacked, stacked_dev)
    return Combined(task, members, Member(combiner, stacked.x.widths, [learnt]))


class Late(Options):
    name = "late"

    folds: int = Field(3, ge=2, le=20)

    def learn(self, task: Task, train: Rows, dev: Rows, watch: Watch | None = None) -> Predictor:
        combiner = Early(
            sizes=(max(COMBINER_UNITS, UNITS_PER_LABEL * len(task.labels)),),
            input_dropout=0,
            learning_rate=0.005,
            **self.model_dump(include={"seed", "balance", "modality_dropout"}),
        )
        return stack(task, Single(**self.network_options), combiner, train, dev, self.folds)

    def rebuild(self, task: Task, widths: list[int], state: State) -> Predictor:
        return Combined.rebuild(task, state)


def _as_inputs(task: Task, outputs: list[Matrix], x: Inputs) -> Inputs:
    logits = (task.logits(one).astype(np.float32) for one in outputs)
    return Inputs(dict(zip(x.sources, map(Source, logits, x.present.T), strict=True)), np.arange(len(x)))
