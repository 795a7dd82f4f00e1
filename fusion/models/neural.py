"""What all the torch models share: their options, and the way from a network to a predictor."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from fusion.estimator import Estimator, Predictor, Watch
from fusion.inputs import Inputs, Rows
from fusion.saving import State
from fusion.scaling import Scaling
from fusion.spaces import Between, Range
from fusion.tasks import Matrix, Task

if TYPE_CHECKING:
    from torch import nn

Size = Annotated[int, Field(ge=1, le=16_384)]
Share = Annotated[float, Field(ge=0, lt=1)]

SPACE: dict[str, Range] = {
    "hidden": [128, 256, 512],
    "learning_rate": Between(5e-4, 1e-2, log=True),
    "dropout": Between(0.1, 0.7),
    "input_dropout": Between(0, 0.5),
    "max_norm": Between(1, 20, log=True),
}
PAPER_SPACE: dict[str, Range] = {
    "hidden": [64, 128, 256, 512],
    "learning_rate": Between(1e-3, 1e-1, log=True),
    "dropout": Between(0.3, 0.7),
    "max_norm": Between(5, 20),
    "init": Between(1e-3, 1e-1, log=True),
}


class Options(Estimator):
    head: Literal["maxout", "logistic", "relu"] = "maxout"
    layers: int = Field(1, ge=1, le=8)
    hidden: Size = 512
    sizes: tuple[Size, ...] = ()
    """Of the head's layers, in place of `layers` of `hidden` units each."""
    dropout: Share = 0.5
    input_dropout: Share = 0.3
    modality_dropout: Share = 0
    max_norm: float = Field(5.0, gt=0)
    balance: float = Field(0.5, ge=0, le=1)
    """A label's positives weigh (negatives / positives) to this power. 0 is the papers' plain loss."""
    learning_rate: float = Field(0.001, gt=0)
    init: float = Field(0, ge=0)
    """Weights start uniform within this of 0. With 0, they start as torch has them."""
    averaging: bool = True
    standardize: bool = True
    batch_size: int = Field(128, ge=2)
    epochs: int = Field(60, ge=1)
    patience: int = Field(5, ge=1)

    def space(self, paper: bool) -> dict[str, Range]:
        return PAPER_SPACE if paper else SPACE

    @property
    def network_options(self) -> dict[str, Any]:
        """For a model that is made of networks, to hand on to them."""
        return self.model_dump(include=set(Options.model_fields))


class Neural(Options):
    """A model is the unit that fuses its inputs. The rest is shared."""

    @abstractmethod
    def network(self, task: Task, widths: list[int]) -> "nn.Module":
        """From (inputs, which are present) to logits. Its `shares`, if any, takes the same."""

    def classifier(self, task: Task, width: int) -> "nn.Module":
        from fusion.layers.heads import head

        sizes = () if self.head == "logistic" else self.sizes or (self.hidden,) * self.layers
        return head(width, len(task.labels), kind=self.head, sizes=sizes, dropout=self.dropout)

    def headed(self, task: Task, unit: Any) -> "nn.Module":
        from fusion.layers.heads import Classifier

        return Classifier(unit, self.classifier(task, unit.width))

    def learn(self, task: Task, train: Rows, dev: Rows, watch: Watch | None = None) -> Predictor:
        from fusion import training

        scaling = Scaling.fit(train.x, self.standardize)
        with training.seeded(self.seed):
            network = self.network(task, list(train.x.widths.values()))
            history = training.train(network, task, scaling, train, dev, self, watch)
        return Network(task, scaling, network, history)

    def rebuild(self, task: Task, widths: list[int], state: State) -> Predictor:
        import torch

        from fusion import training

        with training.seeded(self.seed):
            network = self.network(task, widths).eval()
        network.load_state_dict({key: torch.tensor(array) for key, array in state["weights"].items()})
        return Network(task, Scaling(**state["scaling"]), network, state["history"])


@dataclass
class Network(Predictor):
    task: Task
    scaling: Scaling
    module: "nn.Module"
    history: Sequence[float] = ()

    def outputs(self, x: Inputs) -> Matrix:
        return self.task.link(self._run(self.module, x))

    def shares(self, x: Inputs) -> Matrix | None:
        if not (weigh := getattr(self.module, "shares", None)):
            return None
        weights = self._run(weigh, x)
        return weights / np.maximum(weights.sum(1, keepdims=True), 1e-12)

    def state(self) -> State:
        weights = {key: tensor.numpy() for key, tensor in self.module.state_dict().items()}
        return {"scaling": vars(self.scaling), "weights": weights, "history": self.history}

    def _run(self, function: Callable[..., Any], x: Inputs) -> Matrix:
        import torch

        from fusion.feeding import Feed
        from fusion.training import run

        return run(function, Feed(x, self.scaling, torch.device("cpu"), torch.float32))
