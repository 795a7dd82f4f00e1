"""Classifiers over a fused vector."""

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


def head(width: int, outputs: int, *, layers: int, hidden: int, dropout: float) -> nn.Module:
    """Maxout layers, then a linear one. With no Maxout layer, this is logistic regression."""
    stack: list[nn.Module] = []
    for _ in range(layers):
        stack += [Maxout(width, hidden), nn.Dropout(dropout)]
        width = hidden
    return nn.Sequential(*stack, nn.Linear(width, outputs))
