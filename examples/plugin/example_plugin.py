"""An encoder and a fusion model from another package. Their fields are their settings in the project file."""

from collections.abc import Iterable

import numpy as np
from torch import Tensor, nn

from fusion.models.neural import Neural
from fusion.tasks import Task
from pipelines.encoders.encoder import Context, Encoder, Takes
from pipelines.media import BadInput
from pipelines.runtime.session import Item, Results, Session


class Letters(Encoder):
    """How often each letter occurs."""

    name = "letters"

    alphabet: str = "abcdefghijklmnopqrstuvwxyz"

    @property
    def takes(self) -> Takes:
        return "text"

    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        return [Session(self.encode)]

    def encode(self, items: Iterable[Item]) -> Results:
        for key, text in items:
            counts = np.array([text.lower().count(letter) for letter in self.alphabet], np.float32)
            yield key, counts / counts.sum() if counts.any() else BadInput("it has no letter")


class Maximum(Neural):
    """Each unit takes the input that excites it most."""

    name = "maximum"

    def network(self, task: Task, widths: list[int]) -> nn.Module:
        return self.headed(task, MaximumUnit(widths, self.hidden))


class MaximumUnit(nn.Module):
    def __init__(self, widths: list[int], width: int) -> None:
        super().__init__()
        self.width, self.each = width, nn.ModuleList(nn.Linear(given, width) for given in widths)

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        """x: a [rows, width] for each input; present: [rows, inputs]."""
        first, *others = (layer(x[i]).relu() * present[:, i, None] for i, layer in enumerate(self.each))
        for other in others:
            first = first.maximum(other)
        return first
