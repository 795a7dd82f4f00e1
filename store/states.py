"""What a fitted encoder learnt from the train rows: arrays and JSON in one safetensors file."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

State = dict[str, Any]
FEATURES = "features"
"""The key under which a state may name the columns or the tokens that its encoder gives."""


def write(path: Path, state: State) -> None:
    arrays = {key: np.ascontiguousarray(one) for key, one in state.items() if isinstance(one, np.ndarray)}
    rest = json.dumps({key: value for key, value in state.items() if key not in arrays}, sort_keys=True)
    save_file({**arrays, "json": np.frombuffer(rest.encode(), np.uint8)}, path)


def read(path: Path) -> State:
    with safe_open(path, "numpy") as file:
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 - not a dictionary
    return json.loads(arrays.pop("json").tobytes()) | arrays
