"""From whole inputs to a vector for each row, so that any fusion can follow."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fusion.feeding import Steps
from fusion.tasks import Matrix

# Starting one more group costs about as much as this many steps of padding for each step of its length.
ROWS_PER_GROUP = 24
PADDED_TO = 4
NOISE_VALUES = 2**20


class Reading(nn.Module):
    """A network over vectors, with a reader in front of each whole input."""

    def __init__(self, readers: dict[int, nn.Module], network: Any) -> None:
        super().__init__()
        self.readers = nn.ModuleDict({str(i): reader for i, reader in readers.items()})
        self.network, self.shares = network, None

    def forward(self, x: list[Any], present: Tensor) -> Tensor:
        return self.network(self._vectors(x, present), present)

    def features(self, x: list[Any], present: Tensor) -> Tensor:
        return self.network.features(self._vectors(x, present), present)

    def _vectors(self, x: list[Any], present: Tensor) -> list[Tensor]:
        return [
            self.readers[str(i)](x_i) * present[:, i, None] if isinstance(x_i, Steps) else x_i
            for i, x_i in enumerate(x)
        ]


class Standardized(nn.Module):
    """Steps that are vectors. In training they get Gaussian noise, in their own units."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int, noise: float) -> None:
        super().__init__()
        self.width, self.noise, self._drawn = width, noise, torch.zeros(0)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, steps: Matrix) -> None:
        """One scale for all values, since it is part of a pretrained vector which of them vary most."""
        self.mean.copy_(torch.tensor(steps.mean(0, np.float64)))
        self.scale.fill_(float(np.sqrt(steps.var(0, np.float64).mean())) or 1)

    def forward(self, steps: Tensor) -> Tensor:
        z = (steps - self.mean).div_(self.scale)
        return z.addcdiv_(self._noise(z), self.scale, value=self.noise) if self.training and self.noise else z

    def _noise(self, like: Tensor) -> Tensor:
        """Drawing anew takes a CPU longer than the step, so this is a random stretch of one long draw."""
        if len(self._drawn) < like.numel() + NOISE_VALUES:
            self._drawn = torch.randn(2 * like.numel() + NOISE_VALUES, device=like.device)
        return self._drawn[int(torch.randint(NOISE_VALUES, [])) :][: like.numel()].view_as(like)


class Embedded(nn.Embedding):
    """Steps that are tokens. Small at first, so that what is learnt soon outweighs what was drawn."""

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__(vocabulary, width)
        self.width = width
        nn.init.normal_(self.weight, std=0.1)


class SequenceReader(nn.Module):
    """Rows of like length are padded together, so little is spent on padding, however long one row is."""

    def __init__(self, entry: nn.Module, network: Any) -> None:
        super().__init__()
        self.entry, self.network, self.width = entry, network, network.width

    def forward(self, steps: Steps) -> Tensor:
        vectors = torch.zeros(len(steps.lengths), self.width, device=steps.flat.device)
        for rows, found in self._over_groups(self.network, steps):
            vectors[rows] = found.float()
        return vectors

    def attention(self, steps: Steps) -> list[Matrix]:
        """Each row's weights for its steps."""
        weights = [np.zeros(0)] * len(steps.lengths)
        for rows, found in self._over_groups(self.network.attention, steps):
            for row, padded in zip(rows.tolist(), found.numpy(), strict=True):
                weights[row] = padded[: steps.lengths[row]]
        return weights

    def _over_groups(self, function: Callable[..., Tensor], steps: Steps) -> Iterator[tuple[Tensor, Tensor]]:
        """`function` takes [rows, steps, width], zero past each row's end, and the mask of real steps."""
        lengths, device = steps.lengths, steps.flat.device
        z, starts = self.entry(steps.flat), lengths.cumsum(0) - lengths
        z = nn.functional.pad(z, (0, 0, 0, 1))
        for rows in _groups(lengths):
            ticks = torch.arange(-(-int(lengths[rows[0]]) // PADDED_TO) * PADDED_TO)
            mask = ticks < lengths[rows, None]
            places = torch.where(mask, starts[rows, None] + ticks, len(z) - 1).to(device)
            yield rows, function(z.index_select(0, places.ravel()).unflatten(0, mask.shape), mask.to(device))


def _groups(lengths: Tensor) -> Iterator[Tensor]:
    """Longest first. A group ends where starting another saves the most, if it saves anything."""
    order = lengths.argsort(descending=True, stable=True)[: int(lengths.count_nonzero())]
    pending = [order] if len(order) else []
    while pending:
        own = lengths[rows := pending.pop()]
        saved = (own[0] - own) * torch.arange(len(own), 0, -1) - ROWS_PER_GROUP * own
        if saved.max() > 0:
            pending += rows.tensor_split([int(saved.argmax())])
        else:
            yield rows


class PictureReader(nn.Module):
    def __init__(self, network: nn.Module, shape: list[int]) -> None:
        super().__init__()
        self.network = network.to(memory_format=torch.channels_last)
        with torch.no_grad():
            self.width = self.network.eval()(torch.zeros(1, 3, *shape[:2])).numel()

    def forward(self, pictures: Steps) -> Tensor:
        """pictures.flat: [rows that have one, height, width, 3] of uint8."""
        vectors = torch.zeros(len(pictures.lengths), self.width, device=pictures.flat.device)
        # Batch normalization cannot learn from one picture.
        if len(pictures.flat) > any(layer.training for layer in self.modules()):
            x = pictures.flat.permute(0, 3, 1, 2).float().sub_(128).div_(64)
            vectors[pictures.lengths > 0] = self.network(x).flatten(1).float()
        return vectors
