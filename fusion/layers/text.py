"""Convolutions over time. Each takes x: [rows, steps, width], zero where mask: [rows, steps] is false."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion.layers.pictures import ALEXNET, scaled


class Windows(nn.Module):
    """Kim (2014): filters of 3, 4 and 5 steps, and the greatest answer of each over time."""

    def __init__(self, width: int, filters: int, dropout: float) -> None:
        super().__init__()
        self.width = 3 * filters
        self.each = nn.ModuleList(_OverTime(width, filters, size) for size in (3, 4, 5))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.dropout(torch.cat([_greatest(filters(x), mask) for filters in self.each], 1).relu())


class TextPath(nn.Module):
    """AlexNet's five convolutions and three poolings, along time. The last pooling is over all of it."""

    def __init__(self, width: int, scale: float) -> None:
        super().__init__()
        channels = [width, *scaled(ALEXNET, scale)]
        self.width = channels[-1]
        # Each step is normalized by itself, since a batch's statistics would count the padding.
        self.layers = nn.ModuleList(
            nn.Sequential(_OverTime(given, made, size), nn.LayerNorm(made), nn.Tanh())
            for (given, made), size in zip(pairwise(channels), (5, 3, 3, 3, 3), strict=True)
        )

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        for number, layer in enumerate(self.layers):
            x = layer(x)
            if number < 2:
                x = functional.pad(x.masked_fill(~mask[..., None], -1), (0, 0, 0, x.shape[1] % 2), value=-1)
                x, mask = torch.maximum(x[:, ::2], x[:, 1::2]), mask[:, ::2]
            x = x * mask[..., None]
        return _greatest(x, mask)


class _OverTime(nn.Module):
    """A convolution that keeps the length. As one matrix product, it needs no new kernel for each shape."""

    def __init__(self, width: int, filters: int, size: int) -> None:
        super().__init__()
        self.size, self.filters = size, nn.Linear(size * width, filters)

    def forward(self, x: Tensor) -> Tensor:
        steps, x = x.shape[1], functional.pad(x, (0, 0, (self.size - 1) // 2, self.size // 2))
        return self.filters(torch.cat([x[:, start : start + steps] for start in range(self.size)], 2))


def _greatest(x: Tensor, mask: Tensor) -> Tensor:
    return x.masked_fill(~mask[..., None], -torch.inf).max(1).values
