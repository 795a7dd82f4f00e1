"""Early fusion: the inputs side by side."""

import torch
from torch import Tensor, nn


class Concatenation(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.width = sum(widths)

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        """x: k × [rows, width_i], where a missing input is already zeros. Returns [rows, Σ width_i]."""
        return torch.cat(x, 1)
