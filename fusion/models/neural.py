"""What all the torch models share: their options, and the way from a network to a predictor."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

import numpy as np
from pydantic import Field

from fusion.estimator import Estimator, Predictor, Watch
from fusion.inputs import Inputs, Rows
from fusion.scaling import Scaling
from fusion.spaces import Between, Range
from fusion.tasks import Matrix, Task
from store import ReelfuseError
from store.states import State

if TYPE_CHECKING:
    from torch import nn

    from fusion.feeding import Feed

Head = Literal["maxout", "logistic", "relu"]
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


class Whole(TypedDict):
    """An input that a network reads whole."""

    name: str
    kind: str
    shape: list[int]


class Options(Estimator):
    head: Head = "maxout"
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
    stop_on: Literal["error", "spearman"] = "error"
    """For amounts. Labels and classes stop on average precision."""

    def space(self, paper: bool) -> dict[str, Range]:
        return PAPER_SPACE if paper else SPACE

    @property
    def network_options(self) -> dict[str, Any]:
        """For a model that is made of networks, to hand on to them."""
        return self.model_dump(include=set(Options.model_fields))


class Neural(Options):
    """A model is the unit that fuses its inputs. The rest is shared."""

    has_features = True

    @abstractmethod
    def network(self, task: Task, widths: list[int]) -> "nn.Module":
        """From (inputs, which are present) to logits. Its `shares`, if any, takes the same."""

    def reader(self, whole: Whole) -> "nn.Module":
        """For an input of a kind that it `reads`: from its steps to `width` values."""
        raise NotImplementedError

    def classifier(self, task: Task, width: int) -> "nn.Sequential":
        from fusion.layers.heads import head

        sizes = () if self.head == "logistic" else self.sizes or (self.hidden,) * self.layers
        return head(width, len(task.labels), kind=self.head, sizes=sizes, dropout=self.dropout)

    def headed(self, task: Task, unit: Any) -> "nn.Module":
        from fusion.layers.heads import Classifier

        return Classifier(unit, self.classifier(task, unit.width))

    def learn(self, task: Task, train: Rows, dev: Rows, watch: Watch | None = None) -> Predictor:
        from fusion import training
        from fusion.layers.reading import Standardized

        x, scaling = train.x, Scaling.fit(train.x, self.standardize)
        wholes = [_described(x, name) if one.kind in self.reads else None for name, one in x.sources.items()]
        with training.seeded(self.seed):
            network, readers = self._built(task, list(x.widths.values()), wholes)
            for i, reader in readers.items():
                if self.standardize and isinstance(entry := getattr(reader, "entry", None), Standardized):
                    entry.fit(x.wholes(list(x.sources)[i]).sample(x.rows))
            learnt = Network(task, scaling, wholes, network)
            learnt.history = training.train(learnt, train, dev, self, watch)
        return learnt

    def rebuild(self, task: Task, widths: list[int], state: State) -> Predictor:
        import torch

        from fusion import training

        with training.seeded(self.seed):
            network = self._built(task, widths, state["wholes"])[0].eval()
        network.load_state_dict({key: torch.tensor(array) for key, array in state["weights"].items()})
        return Network(task, Scaling(**state["scaling"]), state["wholes"], network, state["history"])

    def _built(
        self, task: Task, widths: list[int], wholes: list[Whole | None]
    ) -> tuple["nn.Module", dict[int, Any]]:
        from fusion.layers.reading import Reading

        readers: dict[int, Any] = {i: self.reader(whole) for i, whole in enumerate(wholes) if whole}
        network = self.network(task, [readers[i].width if i in readers else n for i, n in enumerate(widths)])
        return Reading(readers, network) if readers else network, readers


@dataclass
class Network(Predictor):
    task: Task
    scaling: Scaling
    wholes: list[Whole | None]
    module: Any
    history: Sequence[float] = ()

    def outputs(self, x: Inputs) -> Matrix:
        return self.task.link(self._run(self.module, x))

    def shares(self, x: Inputs) -> Matrix | None:
        if not (weigh := getattr(self.module, "shares", None)):
            return None
        weights = self._run(weigh, x)
        return weights / np.maximum(weights.sum(1, keepdims=True), 1e-12)

    def features(self, x: Inputs) -> Matrix | None:
        last = getattr(self.module, "features", None)
        return last and self._run(last, x).astype(np.float32)

    def attention(self, x: Inputs) -> dict[str, list[Matrix]]:
        import torch

        with torch.no_grad():
            return {
                list(x.sources)[int(i)]: [
                    row for batch, _ in self._feed(x) for row in reader.attention(batch[int(i)])
                ]
                for i, reader in getattr(self.module, "readers", {}).items()
                if hasattr(reader.network, "attention")
            }

    def state(self) -> State:
        weights = {key: tensor.numpy() for key, tensor in self.module.state_dict().items()}
        described = {"scaling": vars(self.scaling), "wholes": self.wholes, "history": self.history}
        return described | {"weights": weights}

    def _run(self, function: Callable[..., Any], x: Inputs) -> Matrix:
        from fusion.training import run

        return run(function, self._feed(x))

    def _feed(self, x: Inputs) -> "Feed":
        import torch

        from fusion.feeding import Feed

        for name, whole in zip(x.sources, self.wholes, strict=True):
            if whole and _described(x, name) | {"name": whole["name"]} != whole:
                raise ReelfuseError(f"Input '{name}' must be {whole['kind']} of shape {whole['shape']}.")
        return Feed(x, self.scaling, self.wholes, torch.device("cpu"), torch.float32)


def _described(x: Inputs, name: str) -> Whole:
    source = x.sources[name]
    return {"name": name, "kind": source.kind, "shape": source.form.shape if source.form else []}
