"""Project files for known studies, which `reelfuse init --recipe` copies."""

from importlib.resources import files

from store import ReelfuseError
from store.errors import choices

RECIPES = sorted(
    file.name.removesuffix(".toml") for file in files(__name__).iterdir() if file.name.endswith(".toml")
)


def recipe(name: str) -> str:
    if name not in RECIPES:
        raise ReelfuseError(f"There is no recipe '{name}'. {choices(name, RECIPES)}")
    return (files(__name__) / f"{name}.toml").read_text(encoding="utf-8")
