"""The gated multimodal unit (Arevalo, Solorio, Montes-y-Gómez and González, 2017)."""

import torch
from torch import Tensor, nn

from fusion.layers.heads import normalized_linear


class GatedUnit(nn.Module):
    """Two inputs share one gate, z and 1 − z. Any other number have a gate each."""

    def __init__(self, widths: list[int], hidden: int) -> None:
        super().__init__()
        self.width = hidden
        self.encoders = nn.ModuleList(normalized_linear(width, hidden) for width in widths)
        self.gate = normalized_linear(sum(widths), hidden * (1 if len(widths) == 2 else len(widths)))

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        """x: k × [rows, width_i]; present: [rows, k]. Returns [rows, hidden]."""
        h = torch.stack([torch.tanh(W(x_i)) for W, x_i in zip(self.encoders, x, strict=True)], 1)
        return (self.gates(x, present) * h).sum(1)

    def gates(self, x: list[Tensor], present: Tensor) -> Tensor:
        """Each input's weight on each hidden unit, as [rows, k, hidden]. A missing input's is 0."""
        z = torch.sigmoid(self.gate(torch.cat(x, 1))).unflatten(1, (-1, self.width))
        if len(x) == 2:
            # An input that is alone takes the whole gate, so the two weights still sum to 1.
            z = torch.where(present.all(1)[:, None, None], torch.cat([z, 1 - z], 1), 1.0)
        return z * present[:, :, None]
