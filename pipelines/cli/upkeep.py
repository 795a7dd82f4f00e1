"""`reelfuse verify` and `reelfuse gc`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import click

from pipelines.media.library import stored_posters
from pipelines.project import Project
from store import ReelfuseError, manifest, verification
from store import open as open_store
from store.collection import collect
from store.manifest import Manifest
from store.writer import Writer, taking_turns, writing

SHOWN = 20


def verify_store(project: Project) -> None:
    root = open_store(project.folder).root
    with _between_runs(project) if os.access(root, os.W_OK) else nullcontext() as writer:
        named = Manifest.parse((root / manifest.FILE).read_bytes(), str(root))
        found = verification.faults(root, named.files())
        posters = {
            name: stored_posters(root / dataset.file)
            for name, dataset in named.datasets.items()
            if name in project.datasets and project.datasets[name].keeps_media and dataset.file not in found
        }
        found |= verification.faults(root, every := set().union(*posters.values()))
        if writer:
            verification.set_aside(root, found)
        if writer and found:
            writer.reload()  # A bucket has its own copy of each file.
            for name in (name for name, files in posters.items() if files & found.keys()):
                writer.manifest.datasets[name].waiting = "a damaged poster is to be brought in again"
            writer.commit()
    total = len(named.files() | every)
    if not found:
        click.echo(f"All {total:,} files are whole.")
        return
    for file, why in list(found.items())[:SHOWN]:
        click.echo(f"{file}: {why}")
    cure = f"What is left of them is in {root / verification.SET_ASIDE}. `reelfuse run` makes them again."
    raise ReelfuseError(
        f"{len(found):,} of {total:,} files are damaged. "
        + (cure if writer else "The store is read-only, so it was left as it is.")
    )


def collect_garbage(project: Project) -> None:
    with _between_runs(project) as writer:
        click.echo(f"Freed {collect(writer, project.names) / 1e6:,.1f} MB.")


@contextmanager
def _between_runs(project: Project) -> Iterator[Writer]:
    """A run reads the store between its steps too."""
    with taking_turns(project.run_lock), writing(project.root, project.bucket) as writer:
        yield writer
