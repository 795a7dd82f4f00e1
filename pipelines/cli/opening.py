"""The store as `sql` and `export` see it: without the scores that the project has moved on from."""

import re
from pathlib import Path

import click

import store
from store import catalog
from store.views import SCORE_VIEWS


def open_store(folder: Path, query: str) -> store.Store:
    """For a query that names scores, the project's settings and files are checked too, which takes longer."""
    opened = store.open(folder)
    catalog.refresh_if_possible(opened.root)
    manifest, words = opened.manifest, set(re.findall(r"\w+", query.lower()))
    if words & SCORE_VIEWS and (folder / "reelfuse.toml").exists():
        from pipelines import project
        from pipelines.steps import freshness, steps_of

        steps, names = steps_of(project.load(folder)), manifest.experiments.keys()
        changed = freshness.superseded(steps, names & steps.keys(), manifest)
        manifest = (opened := store.Store(opened.root, [*changed, *(names - steps.keys())])).manifest
    if behind := list(filter(manifest.outdated, manifest.names)):
        click.echo(
            f"Warning: the data or the settings of {', '.join(behind)} have changed. "
            "Their scores are hidden until `reelfuse run`.",
            err=True,
        )
    return opened
