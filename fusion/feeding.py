"""Batches of tensors: from one copy on the device where that fits, or else as they are needed."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fusion import stored
from fusion.inputs import Inputs
from fusion.scaling import Scaling, dense

# A picture's or a sequence's activations are far larger than it is.
WHOLE_ROWS_AT_ONCE = 128
GPU_SHARE = 1 / 8
"""Of its free memory. Up to four trainings share it, each with train and dev rows."""


class Steps(NamedTuple):
    """A batch of wholes, unpadded."""

    flat: Tensor
    lengths: Tensor
    """[rows], on the CPU."""


Batch = tuple[list[Tensor | Steps], Tensor]
"""For each input, scaled vectors of [rows, width_i] or its steps; and which inputs each row has."""


class Feed:
    def __init__(
        self, x: Inputs, scaling: Scaling, whole: Sequence[object], device: torch.device, dtype: torch.dtype
    ) -> None:
        """`whole` says for each input whether it is read whole."""
        self._x, self._scaling, self._device, self._dtype = x, scaling, device, dtype
        self._present = torch.tensor(x.present, device=device)
        self._rows_at_once = WHOLE_ROWS_AT_ONCE if any(whole) else len(next(x.chunks())) or 1
        self.vector_widths = [width for width, one in zip(x.widths.values(), whole, strict=True) if not one]
        on_gpu = device.type == "cuda"
        room = GPU_SHARE * torch.cuda.mem_get_info()[0] if on_gpu else stored.IN_MEMORY_BYTES / 2
        fits = len(x) * sum(self.vector_widths) * dtype.itemsize <= room
        self._takers = [
            self._wholes(i, name) if whole[i] else self._vectors(i, fits) for i, name in enumerate(x.sources)
        ]

    def __getitem__(self, rows: Tensor) -> Batch:
        return [take(rows) for take in self._takers], self._present[rows]

    def __iter__(self) -> Iterator[Batch]:
        rows = torch.arange(len(self._x), device=self._device)
        return (self[some] for some in rows.split(self._rows_at_once))

    def _vectors(self, i: int, resident: bool) -> Callable[[Tensor], Tensor | Steps]:
        def scaled(x: Inputs) -> Tensor:
            return torch.from_numpy(np.asarray(dense(self._scaling.one(x, i)))).to(self._device, self._dtype)

        if not resident:
            return lambda rows: scaled(self._x.take(rows.cpu().numpy()))
        every = torch.cat(list(map(scaled, self._x.chunks())))
        return lambda rows: every.index_select(0, rows)

    def _wholes(self, i: int, name: str) -> Callable[[Tensor], Tensor | Steps]:
        wholes = self._x.wholes(name)

        def take(positions: Tensor) -> Steps:
            x = self._x.take(positions.cpu().numpy())
            flat = torch.from_numpy(wholes.steps(x.rows[x.present[:, i]])).to(self._device)
            return Steps(flat, torch.from_numpy(wholes.lengths[x.rows] * x.present[:, i]))

        return take
