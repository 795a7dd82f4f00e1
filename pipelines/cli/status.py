"""`reelfuse status`."""

from rich.text import Text

from pipelines.cli.terminal import print_table
from pipelines.project import Project
from pipelines.steps import steps_of
from pipelines.steps.freshness import states
from store.entries import Asset, Dataset, Embedding, Experiment
from store.manifest import Manifest

COLOURS = {"fresh": "green", "new": "cyan", "stale": "yellow", "failed": "red"}


def show_status(project: Project) -> None:
    manifest = Manifest.load(project.root)
    manifest.retain(project.names)
    print_table(
        [
            {
                "asset": name,
                "state": Text(state.kind, COLOURS[state.kind]),
                "holds": _holdings(manifest.asset(name)),
                "why": state.why,
            }
            for name, state in states(steps_of(project), manifest).items()
        ]
    )


def _holdings(asset: Asset | None) -> str:
    match asset:
        case Dataset():
            return f"{asset.rows:,} rows"
        case Embedding():
            return f"{asset.rows:,} vectors" + (f", {asset.failed:,} failed" if asset.failed else "")
        case Experiment():
            return f"{len(asset.fits)} models"
    return ""
