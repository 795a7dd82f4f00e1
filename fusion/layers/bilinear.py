"""Low-rank multimodal fusion (Liu et al., 2018)."""

import torch
from torch import Tensor, nn

from fusion.layers.heads import Projections


class LowRankProduct(nn.Module):
    """h = Σ_r Π_i (W_ir z_i + b_ir): the outer product of all the inputs, through a tensor of low rank."""

    def __init__(self, widths: list[int], hidden: int, rank: int) -> None:
        super().__init__()
        self.width, k = hidden, len(widths)
        self.project = Projections(widths, hidden)
        self.factors = nn.Parameter(torch.randn(k, hidden, rank * hidden) / (k * hidden) ** 0.5)
        # With biases of 1 the product starts near the sum, and a missing input leaves the others as they are.
        self.biases = nn.Parameter(torch.ones(k, 1, rank * hidden))
        self.normalize = nn.BatchNorm1d(hidden)

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        z = torch.tanh(self.project(x, present)).transpose(0, 1)  # [k, rows, hidden]
        product = (z @ self.factors + self.biases).prod(0)  # [rows, rank × hidden]
        return self.normalize(product.unflatten(1, (-1, self.width)).sum(1))
