"""Fusion without gates: the inputs side by side, or summed."""

import torch
from torch import Tensor, nn

from fusion.layers.heads import Projections


class Concatenation(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.width = sum(widths)

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        return torch.cat(x, 1) if len(x) > 1 else x[0]


class Sum(nn.Module):
    def __init__(self, widths: list[int], hidden: int) -> None:
        super().__init__()
        self.width = hidden
        self.project = Projections(widths, hidden)

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        return self.project(x, present).sum(1)
