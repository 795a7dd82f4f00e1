"""Batches of scaled tensors: from one copy on the device where that fits, or else as they are needed."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fusion import stored
from fusion.inputs import Inputs
from fusion.scaling import Scaling, dense

Batch = tuple[list[Tensor], Tensor]
"""k × [rows, width_i], and which inputs each row has."""


class Feed:
    def __init__(self, x: Inputs, scaling: Scaling, device: torch.device, dtype: torch.dtype) -> None:
        self._x, self._scaling, self._device, self._dtype = x, scaling, device, dtype
        self._resident: Batch | None = None
        room = torch.cuda.mem_get_info()[0] // 4 if device.type == "cuda" else stored.IN_MEMORY_BYTES // 2
        if len(x) * sum(x.widths.values()) * dtype.itemsize <= room:
            tensors, present = zip(*map(self._tensors, x.chunks()), strict=True)
            self._resident = [torch.cat(some) for some in zip(*tensors, strict=True)], torch.cat(present)

    def __getitem__(self, rows: Tensor) -> Batch:
        if not self._resident:
            return self._tensors(self._x.take(rows.cpu().numpy()))
        tensors, present = self._resident
        return [one.index_select(0, rows) for one in tensors], present[rows]

    def __iter__(self) -> Iterator[Batch]:
        rows = torch.arange(len(self._x), device=self._device)
        return (self[some] for some in rows.split(len(next(self._x.chunks())) or 1))

    def _tensors(self, x: Inputs) -> Batch:
        scaled = [torch.from_numpy(np.asarray(dense(values))) for values in self._scaling.apply(x)]
        return [one.to(self._device, self._dtype) for one in scaled], torch.tensor(
            x.present, device=self._device
        )
