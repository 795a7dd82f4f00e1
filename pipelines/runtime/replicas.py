"""A torch model with a copy on each device. While one batch runs there, the next is on its way."""

import copy
import platform
import queue
from collections.abc import Iterable, Iterator
from contextlib import nullcontext

import numpy as np
import torch
from torch import nn

from pipelines.concurrency import map_ahead
from pipelines.runtime.engines import Tag
from pipelines.runtime.graphs import Built, Tensors
from pipelines.runtime.session import REFERENCE, Array
from store import ReelfuseError

STREAMS_PER_GPU = 2


class TorchEngine:
    def __init__(self, built: Built, devices: list[str]) -> None:
        self.recipe, self._module, self._devices = (
            built.recipe,
            built.module,
            list(map(torch.device, devices)),
        )
        self.likes_large_batches = on_gpu = self._devices[0].type == "cuda"
        self.device = torch.cuda.get_device_name(devices[0]) if on_gpu else f"{platform.machine()} (torch)"
        self.precisions = ["float16", "bfloat16", REFERENCE] if on_gpu else [REFERENCE]
        self._replicas: dict[str, list[nn.Module]] = {}
        self._most_rows: int | None = None
        """Known once a batch has not fitted."""

    def run(self, batches: Iterable[tuple[Tag, Tensors]], precision: str) -> Iterator[tuple[Tag, Array]]:
        if precision not in self._replicas:
            self._replicas.clear()
            kind = getattr(torch, precision)
            self._replicas[precision] = [copy.deepcopy(self._module).to(one, kind) for one in self._devices]
        free: queue.SimpleQueue[tuple[nn.Module, torch.device, torch.cuda.Stream | None]] = (
            queue.SimpleQueue()
        )
        for _ in range(STREAMS_PER_GPU if self.likes_large_batches else 1):
            for module, device in zip(self._replicas[precision], self._devices, strict=True):
                free.put((module, device, _stream(device)))

        def infer(batch: tuple[Tag, Tensors]) -> tuple[Tag, Array]:
            module, device, stream = lane = free.get()
            try:
                with torch.inference_mode(), torch.cuda.stream(stream) if stream else nullcontext():
                    return batch[0], self._halving(module, device, batch[1])
            finally:
                free.put(lane)

        # cuDNN would otherwise compute "float32" convolutions with 10 bits of mantissa.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            yield from map_ahead(infer, batches, workers=free.qsize())

    def _halving(self, module: nn.Module, device: torch.device, arrays: Tensors) -> Array:
        """A batch that does not fit in memory runs as two, and so does any later one that is as large."""
        rows = len(arrays[0])
        if rows <= (self._most_rows or rows):
            try:
                tensors = map(torch.tensor, arrays)
                sent = [
                    (one.pin_memory() if device.type == "cuda" else one).to(device, non_blocking=True)
                    for one in tensors
                ]
                return module(*sent).float().cpu().numpy()
            except torch.OutOfMemoryError:
                if rows == 1:
                    raise ReelfuseError(
                        f"One row alone does not fit in the memory of {self.device}."
                    ) from None
                self._most_rows = min(self._most_rows or rows, (rows + 1) // 2)
        halves = (tuple(array[half] for array in arrays) for half in (np.s_[: rows // 2], np.s_[rows // 2 :]))
        return np.concatenate([self._halving(module, device, half) for half in halves])


def _stream(device: torch.device) -> torch.cuda.Stream | None:
    """One that starts after the weights have arrived."""
    if device.type != "cuda":
        return None
    torch.cuda.synchronize(device)
    return torch.cuda.Stream(device)
