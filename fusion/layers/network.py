"""A whole fusion network: scale the inputs, mask the missing ones, fuse, and classify."""

import torch
from torch import Tensor, nn


class Scaler(nn.Module):
    """Standardizes columns by the train rows. A missing row becomes zeros, which is their mean."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, x: Tensor) -> None:
        deviation, self.mean = torch.std_mean(x[~x[:, 0].isnan()], 0, correction=0)
        # A unit that hardly fires on the train rows would otherwise swamp the rest when it does.
        self.scale = deviation.clamp(min=0.05 * float(deviation.median())).where(deviation > 0, 1.0)

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) / self.scale).nan_to_num_(0.0)


class Network(nn.Module):
    def __init__(self, widths: list[int], unit: nn.Module, head: nn.Module, outputs: int) -> None:
        super().__init__()
        self.scalers = nn.ModuleList(Scaler(width) for width in widths)
        self.target_scaler = Scaler(outputs)
        self.unit = unit
        self.head = head

    def prepare(self, raw: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        """raw: k × [rows, width_i], NaN where missing. Returns the arguments of `forward`."""
        present = torch.stack([~x[:, 0].isnan() for x in raw], 1)
        return [scaler(x) for scaler, x in zip(self.scalers, raw, strict=True)], present

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        """Returns logits, or standardized amounts, as [rows, outputs]."""
        return self.head(self.unit(x, present))
