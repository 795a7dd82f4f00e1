"""Classifiers over a fused vector."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

PIECES = 2


def normalized_linear(width: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, outputs, bias=False), nn.BatchNorm1d(outputs))


class Maxout(nn.Module):
    """h_i(s) = max_j z_ij, where z = sW + b (Goodfellow et al., 2013)."""

    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.linear = normalized_linear(width, units * PIECES)

    def forward(self, s: Tensor) -> Tensor:
        return self.linear(s).unflatten(1, (PIECES, -1)).amax(1)


def head(width: int, outputs: int, *, kind: str, sizes: Sequence[int], dropout: float) -> nn.Sequential:
    """Maxout or ReLU layers of these sizes, then a linear one. With none, this is logistic regression."""
    stack: list[nn.Module] = []
    for size in sizes:
        stack += [Maxout(width, size)] if kind == "maxout" else [nn.Linear(width, size), nn.ReLU()]
        stack.append(nn.Dropout(dropout))
        width = size
    return nn.Sequential(*stack, nn.Linear(width, outputs))


class Classifier(nn.Module):
    """A unit that fuses the inputs into `unit.width` values, and a head over those."""

    def __init__(self, unit: nn.Module, head: nn.Sequential) -> None:
        super().__init__()
        self.unit, self.head = unit, head
        self.shares = getattr(unit, "shares", None)

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        """x: k × [rows, width_i], zeros where missing; present: [rows, k]. Returns [rows, outputs] logits."""
        return self.head(self.unit(x, present))

    def features(self, x: list[Tensor], present: Tensor) -> Tensor:
        return self.head[:-1](self.unit(x, present))


class Projections(nn.Module):
    """Each input in a space of the same size."""

    def __init__(self, widths: list[int], hidden: int) -> None:
        super().__init__()
        self.each = nn.ModuleList(normalized_linear(width, hidden) for width in widths)

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        """Returns [rows, k, hidden], with zeros for a missing input."""
        return torch.stack([W(x_i) for W, x_i in zip(self.each, x, strict=True)], 1) * present[:, :, None]
