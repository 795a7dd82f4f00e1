"""Convolutional networks, from [rows, 3, height, width] to feature maps. `scale` multiplies their channels.

Where a layer is pooled, that comes before its normalization and activation, which then have a quarter to do.
"""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn

ALEXNET = (96, 256, 384, 384, 256)
# Szegedy et al. (2015), table 1: 1×1; 3×3 reduce, 3×3; 5×5 reduce, 5×5; pool projection. None is a pooling.
INCEPTION = [
    (64, 96, 128, 16, 32, 32),
    (128, 128, 192, 32, 96, 64),
    None,
    (192, 96, 208, 16, 48, 64),
    (160, 112, 224, 24, 64, 64),
    (128, 128, 256, 24, 64, 64),
    (112, 144, 288, 32, 64, 64),
    (256, 160, 320, 32, 128, 128),
    None,
    (256, 160, 320, 32, 128, 128),
    (384, 192, 384, 48, 128, 128),
]


def scaled(channels: Iterable[int], scale: float) -> list[int]:
    return [max(2, round(count * scale)) for count in channels]


def poster_cnn(filters: int) -> nn.Module:
    """Arevalo et al. (2017): filters of 5, 3, 3, 3 and 3 pixels, each layer pooled by 2."""
    layers = zip(pairwise([3, *[filters] * 5]), (5, 3, 3, 3, 3), strict=True)
    return nn.Sequential(
        *(_layer(*channels, size, pool=nn.MaxPool2d(2, ceil_mode=True)) for channels, size in layers)
    )


def alexnet(scale: float, colours: int = 3, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    """Krizhevsky et al. (2012), with batch normalization for its local one, and padded to suit any size."""
    shapes = [(11, 4, _pool()), (5, 1, _pool()), (3, 1, None), (3, 1, None), (3, 1, _pool())]
    layers = zip(pairwise([colours, *scaled(ALEXNET, scale)]), shapes, strict=True)
    return nn.Sequential(*(_layer(given, made, *shape, activation) for (given, made), shape in layers))


def googlenet(scale: float) -> nn.Module:
    """With batch normalization, and so without the auxiliary classifiers."""
    first, width = scaled((64, 192), scale)
    layers = [_layer(3, first, 7, 2, _pool()), _layer(first, first, 1), _layer(first, width, 3, 1, _pool())]
    for sizes in INCEPTION:
        if sizes:
            layers.append(block := _Inception(width, *scaled(sizes, scale)))
            width = block.width
        else:
            layers.append(_pool())
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1))


class _Inception(nn.Module):
    def __init__(self, given: int, one: int, to_3: int, three: int, to_5: int, five: int, pool: int) -> None:
        super().__init__()
        self.width, self._parts = one + three + five + pool, [one, to_3, to_5]
        self.narrow = _layer(given, one + to_3 + to_5, 1)
        self.three, self.five = _layer(to_3, three, 3), _layer(to_5, five, 5)
        self.pooled = nn.Sequential(nn.MaxPool2d(3, 1, 1), _layer(given, pool, 1))

    def forward(self, x: Tensor) -> Tensor:
        one, to_3, to_5 = self.narrow(x).split(self._parts, 1)
        return torch.cat([one, self.three(to_3), self.five(to_5), self.pooled(x)], 1)


def _layer(
    given: int,
    made: int,
    size: int,
    stride: int = 1,
    pool: nn.Module | None = None,
    activation: type[nn.Module] = nn.ReLU,
) -> nn.Module:
    convolution = nn.Conv2d(given, made, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, pool or nn.Identity(), nn.BatchNorm2d(made), activation())


def _pool() -> nn.Module:
    return nn.MaxPool2d(3, 2, 1)
