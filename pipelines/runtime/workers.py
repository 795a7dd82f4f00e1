"""This machine's GPUs as a `map`. One light model leaves a GPU waiting for Python, so several share each."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle
from typing import Any

from pipelines.concurrency import CORES

PER_DEVICE = 4


class Workers:
    """Processes and not threads, which would share torch's random state."""

    def __init__(self, devices: list[str]) -> None:
        self._devices, self.width = devices, min(CORES, PER_DEVICE * len(devices))

    def __call__(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Iterable[Any]
    ) -> Iterator[Any]:
        from joblib import Parallel, delayed

        calls = map(delayed(partial(_on, function, shared)), cycle(self._devices), items)
        return Parallel(self.width, return_as="generator_unordered", batch_size=1)(calls)


def _on(function: Callable[[Any, Any], Any], shared: Any, device: str, item: Any) -> Any:
    import torch

    with torch.cuda.device(device if device != "cpu" else -1):
        return function(shared, item)
