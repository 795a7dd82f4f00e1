"""What the shell offers for a name. It reads the project file alone, so that it is quick."""

from collections.abc import Callable
from pathlib import Path

import click


def names(*sections: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
        import tomllib

        path = Path(context.find_root().params.get("folder") or ".", "reelfuse.toml")
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError):
            return []
        return [name for section in sections for name in document.get(section, {}) if name.startswith(begun)]

    return complete


ASSETS = names("datasets", "datasheets", "embeddings", "experiments")
EMBEDDINGS, EXPERIMENTS, SPACES = (
    names("embeddings"),
    names("experiments"),
    names("embeddings", "experiments"),
)
