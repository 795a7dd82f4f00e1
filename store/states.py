"""What an encoder or a model has learnt, as JSON and safetensors, neither of which can hold code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

State = dict[str, Any]
"""What JSON can hold, with arrays anywhere in it."""
FEATURES = "features"
"""The key under which a state may name the columns or the tokens that its encoder gives."""
TENSOR = "$tensor"


def pack(state: State) -> tuple[bytes, dict[str, NDArray[Any]]]:
    tensors: dict[str, NDArray[Any]] = {}

    def referred(array: Any) -> dict[str, str]:
        tensors[key := str(len(tensors))] = np.array(array, order="C")
        return {TENSOR: key}

    return json.dumps(state, indent=1, default=referred).encode(), tensors


def unpack(text: bytes, tensors: dict[str, NDArray[Any]]) -> State:
    def resolved(one: State) -> Any:
        return tensors[one[TENSOR]] if one.keys() == {TENSOR} else one

    return json.loads(text, object_hook=resolved)


def write(path: Path, state: State) -> None:
    """In one file."""
    text, tensors = pack(state)
    save_file({**tensors, "json": np.frombuffer(text, np.uint8)}, path)


def read(path: Path) -> State:
    tensors = load_file(path)
    return unpack(tensors["json"].tobytes(), tensors)
