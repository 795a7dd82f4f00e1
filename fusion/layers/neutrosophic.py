"""The neutrosophic CNN: one path reads the input, and another of the same layout its indeterminacy."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion.layers.pictures import alexnet
from fusion.layers.text import TextPath


@torch.no_grad()
def indeterminacy(x: Tensor, real: Tensor, window: int) -> Tensor:
    """Each value's distance from the mean of the window around it, min–max normalized within its map.

    x: [rows, height, width]; real: [rows or 1, height], false for padding, where x is 0.
    """
    x, real = x.float(), real[..., None]
    counts = _window_sums(real.float(), 1, window) * _window_sums(torch.ones_like(x[:1, :1]), 2, window)
    distance = _window_sums(_window_sums(x, 1, window), 2, window).div_(counts.clamp_(min=1)).sub_(x).abs_()
    least = distance.amin(2, keepdim=True).masked_fill_(~real, torch.inf).amin(1, keepdim=True)
    most = distance.amax(2, keepdim=True).masked_fill_(~real, 0).amax(1, keepdim=True)
    return distance.sub_(least).mul_(real / (most - least).clamp_(min=1e-3))


def _window_sums(x: Tensor, axis: int, window: int) -> Tensor:
    padded = functional.pad(x, (0, 0) * (2 - axis) + (window // 2,) * 2)
    total = padded.narrow(axis, 0, x.shape[axis]).clone()
    for start in range(1, window):
        total += padded.narrow(axis, start, x.shape[axis])
    return total


class PicturePaths(nn.Module):
    def __init__(self, scale: float, window: int) -> None:
        super().__init__()
        self.window = window
        self.truth, self.doubt = alexnet(scale, 3, nn.Tanh), alexnet(scale, 1, nn.Tanh)

    def forward(self, x: Tensor) -> Tensor:
        """x: [rows, 3, height, width]. The indeterminacy is of its intensity."""
        intensity = (x[:, 0] + x[:, 1] + x[:, 2]) / 3
        doubt = indeterminacy(intensity, torch.ones_like(intensity[:1, :, 0], dtype=torch.bool), self.window)
        return torch.cat([self.truth(x), self.doubt(doubt[..., None].permute(0, 3, 1, 2))], 1)


class TextPaths(nn.Module):
    def __init__(self, width: int, scale: float, window: int) -> None:
        super().__init__()
        self.truth, self.doubt = TextPath(width, scale), TextPath(width, scale)
        self.window, self.width = window, 2 * self.truth.width

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """x: [rows, steps, width], which the paper calls the text's spectrogram."""
        return torch.cat([self.truth(x, mask), self.doubt(indeterminacy(x, mask, self.window), mask)], 1)
