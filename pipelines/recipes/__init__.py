"""Project files for known studies, which `reelfuse init --recipe` copies."""

from importlib.resources import files

from store import ReelfuseError
from store.errors import choices


def recipe(name: str) -> str:
    known = {
        file.name.removesuffix(".toml"): file
        for file in files(__name__).iterdir()
        if file.name.endswith(".toml")
    }
    if name not in known:
        raise ReelfuseError(f"There is no recipe '{name}'. {choices(name, sorted(known))}")
    return known[name].read_text(encoding="utf-8")
