"""The models inside an ensemble, and their predictions for rows that they were not trained on."""

from dataclasses import dataclass

import numpy as np

from fusion.estimator import Estimator, Predictor
from fusion.inputs import Inputs, Rows
from fusion.tasks import Matrix, Task
from store.states import State


@dataclass
class Member(Predictor):
    """One model over some of the inputs, trained once or once for each fold. Its outputs are their mean."""

    model: Estimator
    widths: dict[str, int]
    predictors: list[Predictor]

    def outputs(self, x: Inputs) -> Matrix:
        return np.mean([one.outputs(x.only(list(self.widths))) for one in self.predictors], 0)

    def shares(self, x: Inputs) -> Matrix | None:
        found = [one.shares(x.only(list(self.widths))) for one in self.predictors]
        return None if found[0] is None else np.mean(np.array(found), 0)

    def features(self, x: Inputs) -> Matrix | None:
        """Of the first fold's network: those of two trainings share no basis."""
        return self.predictors[0].features(x.only(list(self.widths)))

    def attention(self, x: Inputs) -> dict[str, list[Matrix]]:
        return mean_attention([one.attention(x.only(list(self.widths))) for one in self.predictors])

    def state(self) -> State:
        described = {"model": self.model.name, "settings": self.model.model_dump()}
        return described | {"widths": self.widths, "predictors": [one.state() for one in self.predictors]}

    @classmethod
    def rebuild(cls, task: Task, state: State) -> "Member":
        from fusion.models import described

        model, widths = described(state), state["widths"]
        return cls(
            model, widths, [model.rebuild(task, list(widths.values()), one) for one in state["predictors"]]
        )


def mean_attention(each: list[dict[str, list[Matrix]]]) -> dict[str, list[Matrix]]:
    return {
        name: [np.mean(rows, 0) for rows in zip(*(one[name] for one in each), strict=True)]
        for name in each[0]
    }


def out_of_fold(
    task: Task, model: Estimator, train: Rows, dev: Rows, fold_of: Matrix
) -> tuple[Member, Matrix]:
    """Training stops on the dev rows, so a fold plays no part in the model that predicts it."""
    whole = model.learn(task, train, dev) if model.exact else None
    if whole and whole.left_out is not None:
        return Member(model, train.x.widths, [whole]), whole.left_out
    predictors, outputs = [], np.zeros(train.y.shape)
    for fold in np.unique(fold_of).tolist():
        held = fold_of == fold
        predictor = model.changed(seed=(model.seed * 1009 + fold) % 2**31).learn(task, train.take(~held), dev)
        outputs[held] = predictor.outputs(train.x.take(held))
        predictors += [] if whole else [predictor]
    return Member(model, train.x.widths, [whole] if whole else predictors), outputs
