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
        return self.dropout(
            torch.cat([_greatest(filters(x)[:, : x.shape[1]], mask) for filters in self.each], 1).relu()
        )


class TextPath(nn.Module):
    """AlexNet's five convolutions and three poolings, along time. The last pooling is over all of it."""

    def __init__(self, width: int, scale: float) -> None:
        super().__init__()
        channels = [width, *scaled(ALEXNET, scale)]
        self.width = channels[-1]
        sizes = zip(pairwise(channels), (5, 3, 3, 3, 3), strict=True)
        self.layers = nn.ModuleList(_OverTime(given, made, size) for (given, made), size in sizes)
        # Each step is normalized by itself, since a batch's statistics would count the padding.
        self.norms = nn.ModuleList(map(nn.LayerNorm, channels[1:]))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """The steps are a multiple of 4, so a row's last pool is of the same two steps in any batch."""
        for number, (layer, norm) in enumerate(zip(self.layers, self.norms, strict=True)):
            x, mask = (layer(x, pool=2), mask[:, ::2]) if number < 2 else (layer(x), mask)
            x = norm(x).tanh() * mask[..., None]
        return _greatest(x, mask)


class _OverTime(nn.Module):
    """A convolution that keeps the length, and the channels last."""

    def __init__(self, width: int, filters: int, size: int) -> None:
        super().__init__()
        self.filters = nn.Conv2d(width, filters, (1, size), padding=(0, size // 2))
        self.filters.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor, pool: int = 0) -> Tensor:
        maps = self.filters(x[:, None].permute(0, 3, 1, 2))
        maps = functional.max_pool2d(maps, (1, pool)) if pool else maps
        return maps.permute(0, 2, 3, 1).squeeze(1)


def _greatest(x: Tensor, mask: Tensor) -> Tensor:
    return x.masked_fill(~mask[..., None], -torch.inf).max(1).values
