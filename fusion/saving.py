"""A model's folder: its settings in JSON that people can read, and its arrays in safetensors."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from store import ReelfuseError, states
from store.atomic import replacing
from store.states import State

CONFIG, WEIGHTS = "model.json", "model.safetensors"


def write(folder: Path, state: State) -> None:
    text, tensors = states.pack(state)
    with replacing(folder / CONFIG) as config, replacing(folder / WEIGHTS) as weights:
        config.write_bytes(text)
        save_file(tensors, weights)


def read(config: Path, weights: Path) -> State:
    try:
        return states.unpack(config.read_bytes(), load_file(weights))
    except (ValueError, KeyError, RecursionError, SafetensorError) as error:
        raise ReelfuseError(f"{config} or {weights} is damaged: {error}") from None
