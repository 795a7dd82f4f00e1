"""`reelfuse verify` and `reelfuse gc`."""

import os
from contextlib import nullcontext

import click

from pipelines.media.files import MEDIA
from pipelines.project import Project
from store import ReelfuseError, manifest, verification
from store import open as open_store
from store.collection import collect
from store.manifest import Manifest
from store.writer import taking_turns, writing

SHOWN = 20


def verify_store(project: Project) -> None:
    root = open_store(project.folder).root
    writable = os.access(root, os.W_OK)
    with writing(root, project.bucket) if writable else nullcontext() as writer:
        posters = {path.relative_to(root).as_posix() for path in root.glob(f"{MEDIA}/{'[0-9a-f]' * 32}.jpeg")}
        files = Manifest.parse((root / manifest.FILE).read_bytes(), str(root)).files() | posters
        found = verification.faults(root, files)
        if writer:
            verification.set_aside(root, found)
        if writer and found:
            # A bucket has its own copy of each file.
            writer.reload()
            for name, dataset in writer.manifest.datasets.items() if posters & found.keys() else ():
                if name in project.datasets and project.datasets[name].keeps_media:
                    dataset.waiting = "a damaged poster is to be brought in again"
            writer.commit()
    if not found:
        click.echo(f"All {len(files):,} files are whole.")
        return
    for file, why in list(found.items())[:SHOWN]:
        click.echo(f"{file}: {why}")
    cure = f"What was left of them is in {root / verification.SET_ASIDE}. `reelfuse run` makes them again."
    raise ReelfuseError(
        f"{len(found):,} of {len(files):,} files are damaged. "
        + (cure if writable else "The store is read-only, so it was left as it is.")
    )


def collect_garbage(project: Project) -> None:
    # A run reads the store between its steps too.
    with taking_turns(project.run_lock), writing(project.root, project.bucket) as writer:
        click.echo(f"Freed {collect(writer, project.names) / 1e6:,.1f} MB.")
