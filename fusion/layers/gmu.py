"""The gated multimodal unit (Arevalo, Solorio, Montes-y-Gómez and González, 2017), alone and stacked."""

import torch
from torch import Tensor, nn

from fusion.layers.heads import Projections, normalized_linear


class GatedUnit(nn.Module):
    """Two inputs share one gate, z and 1 − z. Any other number have a gate each."""

    def __init__(self, widths: list[int], hidden: int, on_features: bool = False) -> None:
        super().__init__()
        self.width, self.on_features, k = hidden, on_features, len(widths)
        self.project = Projections(widths, hidden)
        self.gate = normalized_linear(
            k * hidden if on_features else sum(widths), hidden * (1 if k == 2 else k)
        )

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        """x: k × [rows, width_i]; present: [rows, k]. Returns [rows, hidden]."""
        h, z = self.gated(x, present)
        return (z * h).sum(1)

    def gated(self, x: list[Tensor], present: Tensor) -> tuple[Tensor, Tensor]:
        """Each input's features and their weights, both [rows, k, hidden]. A missing input's are 0."""
        h = torch.tanh(self.project(x, present))
        z = torch.sigmoid(self.gate(h.flatten(1) if self.on_features else torch.cat(x, 1)))
        z = z.unflatten(1, (-1, self.width))
        if len(x) == 2:
            # An input that is alone takes the whole gate, so the two weights still sum to 1.
            z = torch.where(present.all(1)[:, None, None], torch.cat([z, 1 - z], 1), 1.0)
        return h, z * present[:, :, None]

    def shares(self, x: list[Tensor], present: Tensor) -> Tensor:
        return self.gated(x, present)[1].mean(2)


class StackedUnits(nn.Module):
    """Each further unit gates between what is fused so far and each input's features, and adds the result."""

    def __init__(self, widths: list[int], hidden: int, on_features: bool, depth: int) -> None:
        super().__init__()
        self.width = hidden
        self.first = GatedUnit(widths, hidden, on_features)
        self.further = nn.ModuleList(
            GatedUnit([hidden] * (len(widths) + 1), hidden, True) for _ in range(depth - 1)
        )
        self.shares = self.first.shares

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        h, z = self.first.gated(x, present)
        fused = (z * h).sum(1)
        for unit in self.further:
            fused = fused + unit([*h.unbind(1), fused], nn.functional.pad(present, (0, 1), value=True))
        return fused
