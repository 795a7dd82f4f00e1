"""A model's OpenVINO graph, traced once and cached, so that later runs never import torch."""

import json
import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from platformdirs import user_cache_path

from pipelines.runtime.session import Array
from store.atomic import made_once
from store.hashing import hash_values

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger(__name__)

GRAPH = "graph.xml"

Tensors = tuple[Array, ...]


@dataclass(frozen=True)
class Built:
    """A model as its own library loads it."""

    module: "nn.Module"
    """From a batch of tensors to [rows, width], pooling included; or to [rows, steps, width]."""
    recipe: dict[str, Any]
    """How to turn inputs into those tensors without torch, as JSON."""
    examples: list[Tensors]
    """Batches of different shapes. The first is traced, and the graph must be right for all."""
    free_axes: int
    """How many leading axes of each tensor vary between batches."""


class Model:
    """A model in both its forms, each made only if it is asked for."""

    def __init__(self, name: str, fingerprint: str, build: Callable[[], Built]) -> None:
        self.name, self._build = name, build
        self._folder = user_cache_path("reelfuse") / "graphs" / hash_values(fingerprint, version("openvino"))

    @cached_property
    def built(self) -> Built:
        return self._build()

    @cached_property
    def traced(self) -> tuple[Path | None, dict[str, Any]]:
        """The graph's file, or None for a model that OpenVINO cannot run; and the recipe."""
        content = json.loads((made_once(self._folder, self._record) / "recipe.json").read_bytes())
        return self._folder / GRAPH if content["usable"] else None, content["recipe"]

    def _record(self, folder: Path) -> None:
        log.info(f"Loading and compiling {self.name}, which later runs will not need to do")
        usable = _trace(self.built, folder / GRAPH)
        (folder / "recipe.json").write_text(
            json.dumps({"usable": usable, "recipe": self.built.recipe}), "utf-8"
        )
        if usable:
            del self.built


def _trace(built: Built, path: Path) -> bool:
    """Tracing freezes any branch that depends on a shape, so the graph is checked against the module."""
    import openvino as ov
    import torch

    shapes = [[-1] * built.free_axes + list(tensor.shape[built.free_axes :]) for tensor in built.examples[0]]
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        batches = [tuple(map(torch.tensor, example)) for example in built.examples]
        expected = [built.module(*batch).numpy() for batch in batches]
        try:
            graph = ov.convert_model(built.module, example_input=batches[0], input=shapes)
            compiled = ov.Core().compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
            for example, vectors in zip(built.examples, expected, strict=True):
                if not agree(compiled(example)[0], vectors):
                    raise ValueError("its vectors differ")
        except Exception as error:  # The converter raises many types, and all mean the same here.
            log.warning(f"OpenVINO cannot run this model, so torch will: {str(error).strip()[:200]}")
            return False
    ov.save_model(graph, path, compress_to_fp16=False)
    return True


def agree(ours: Array, theirs: Array, tolerance: float = 1e-3) -> bool:
    """Whether two batches of vectors are equal but for rounding."""
    if ours.shape != theirs.shape:
        return False
    ours, theirs = (batch.reshape(len(batch), -1) for batch in (ours, theirs))
    return bool(np.all(np.linalg.norm(ours - theirs, axis=1) <= tolerance * np.linalg.norm(theirs, axis=1)))
