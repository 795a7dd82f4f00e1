"""A model as JSON and safetensors, neither of which can hold code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from store.atomic import replacing

CONFIG, WEIGHTS = "model.json", "model.safetensors"
TENSOR = "$tensor"

State = dict[str, Any]
"""What JSON can hold, with arrays anywhere in it."""


def write(folder: Path, state: State) -> None:
    tensors: dict[str, Any] = {}

    def referred(array: Any) -> dict[str, str]:
        tensors[key := str(len(tensors))] = np.array(array, order="C")
        return {TENSOR: key}

    with replacing(folder / CONFIG) as text, replacing(folder / WEIGHTS) as weights:
        text.write_text(json.dumps(state, indent=1, default=referred), encoding="utf-8")
        save_file(tensors, weights)


def read(config: Path, weights: Path) -> State:
    tensors = load_file(weights)
    return json.loads(
        config.read_bytes(), object_hook=lambda one: tensors[one[TENSOR]] if TENSOR in one else one
    )
