"""What runs a model on batches: OpenVINO on a CPU, torch on a GPU or where OpenVINO cannot."""

import shutil
import threading
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pipelines.concurrency import map_ahead
from pipelines.runtime.graphs import Model, Tensors
from pipelines.runtime.session import INT8, REFERENCE, Array

Tag = TypeVar("Tag")

# OpenVINO keeps kernels for each shape of batch, by default 5,000 of them, so memory would grow with the
# rows. Batches come sorted by length, and only the latest few shapes recur.
KERNELS = 128


class Engine(Protocol):
    device: str
    recipe: dict[str, Any]
    precisions: list[str]
    """Fastest first. The last is `REFERENCE`, but for a quantized graph, which has only `INT8`."""
    likes_large_batches: bool

    def run(self, batches: Iterable[tuple[Tag, Tensors]], precision: str) -> Iterator[tuple[Tag, Array]]:
        """Each batch's float32 vectors, in order."""


def torch_devices() -> list[str]:
    """Every GPU that this process may use, or else the CPU."""
    # Importing torch takes seconds, so it is asked only on a machine that has NVIDIA's driver.
    if shutil.which("nvidia-smi"):
        import torch

        if torch.cuda.is_available():
            return [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    return ["cpu"]


def best_engine(model: Model) -> Engine:
    if (devices := torch_devices()) == ["cpu"] and (graph := model.traced[0]):
        return OpenVinoEngine(graph, model.traced[1])
    from pipelines.runtime.replicas import TorchEngine

    return TorchEngine(model.built, devices)


class OpenVinoEngine:
    """A stream on each core, each with a small batch of its own that stays in that core's cache."""

    likes_large_batches = False

    def __init__(self, graph: Path, recipe: dict[str, Any], quantized: bool = False) -> None:
        import openvino as ov

        self.recipe = recipe
        self._graph, self._core = graph, ov.Core()
        self._compiled: dict[str, Any] = {}
        self.device = self._core.get_property("CPU", "FULL_DEVICE_NAME").strip()
        has_bfloat16 = "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.precisions = [INT8] if quantized else ["bfloat16", REFERENCE] if has_bfloat16 else [REFERENCE]
        # Always named: left alone, OpenVINO picks bfloat16 wherever it can. int8's is for its other layers.
        self._hints = {"bfloat16": "bf16", REFERENCE: "f32", INT8: "bf16" if has_bfloat16 else "f32"}

    def run(self, batches: Iterable[tuple[Tag, Tensors]], precision: str) -> Iterator[tuple[Tag, Array]]:
        if precision not in self._compiled:
            self._compiled.clear()
            config = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": self._hints[precision]}
            config["CPU_RUNTIME_CACHE_CAPACITY"] = str(KERNELS)
            self._compiled[precision] = self._core.compile_model(self._graph, "CPU", config)
        compiled, mine = self._compiled[precision], threading.local()

        def infer(batch: tuple[Tag, Tensors]) -> tuple[Tag, Array]:
            if not hasattr(mine, "request"):
                mine.request = compiled.create_infer_request()
            return batch[0], mine.request.infer(batch[1])[0]

        # The first batch goes alone. OpenVINO's bindings set up NumPy on first use, and can deadlock
        # on the interpreter's lock if two threads get there at once.
        batches = iter(batches)
        yield from map(infer, islice(batches, 1))
        # One request more than there are streams, so that none waits for Python.
        yield from map_ahead(infer, batches, compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS") + 1)
