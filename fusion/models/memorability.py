"""Kleinlein et al. (2020): an attentive LSTM for each input and target, and a support-vector combiner."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from fusion.estimator import Estimator, Predictor, Watch
from fusion.inputs import Inputs, Rows
from fusion.models.late import Combined, stack
from fusion.models.members import mean_attention
from fusion.models.readers import LSTM
from fusion.models.support import SVM
from fusion.tasks import Matrix, Task
from store.states import State


@dataclass
class EachTarget(Predictor):
    stacks: list[Combined]

    def outputs(self, x: Inputs) -> Matrix:
        return np.concatenate([one.outputs(x) for one in self.stacks], 1)

    def attention(self, x: Inputs) -> dict[str, list[Matrix]]:
        return mean_attention([one.attention(x) for one in self.stacks])

    def state(self) -> State:
        return {"stacks": [one.state() for one in self.stacks]}


class Memorability(LSTM):
    name = "memorability"
    has_features = False

    folds: int = Field(5, ge=2, le=20)

    def learn(self, task: Task, train: Rows, dev: Rows, watch: Watch | None = None) -> Predictor:
        learner: Estimator = LSTM(**self.model_dump(include=set(LSTM.model_fields)))
        combiner, stacks = SVM(seed=self.seed, balance=self.balance), []
        for part, columns in _parts(task):
            rows, held = (replace(some, y=some.y[:, columns]) for some in (train, dev))
            stacks.append(stack(part, learner, combiner, rows, held, self.folds))
        return EachTarget(stacks)

    def rebuild(self, task: Task, widths: list[int], state: State) -> Predictor:
        pairs = zip(_parts(task), state["stacks"], strict=True)
        return EachTarget([Combined.rebuild(part, one) for (part, _), one in pairs])


def _parts(task: Task) -> list[tuple[Task, slice]]:
    """Each amount is learnt by itself, and labels together."""
    if task.kind != "regression":
        return [(task, slice(None))]
    return [(Task(task.kind, [None]), slice(column, column + 1)) for column in range(len(task.labels))]
