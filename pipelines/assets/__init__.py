"""A project as Dagster definitions."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import dagster as dg

from pipelines.assets.observations import observed_source, watcher
from pipelines.assets.placement import Placement
from pipelines.assets.schedule import keeper
from pipelines.assets.tables import asset_of
from pipelines.project import Project, load
from pipelines.steps import steps_of


def definitions(
    folder: str | PathLike[str], key_prefix: str | Sequence[str] | None = None, keep_fresh: str | None = None
) -> dg.Definitions:
    """The project in `folder`, for `dg.Definitions.merge`. It brings no executor and no resources.

    `key_prefix` goes before every key and name, and is the folder's name by default. `keep_fresh` is a
    cron expression, in UTC, for when to materialize whatever is stale.
    """
    project = load(Path(folder))
    given = key_prefix or project.folder.name
    parts = given.split("/") if isinstance(given, str) else given
    prefix = tuple(re.sub(r"\W+", "_", part, flags=re.ASCII) for part in parts if part)
    return _placed(project, Placement(prefix), keep_fresh)


def definitions_of(project: Project, keep_fresh: str | None = None) -> dg.Definitions:
    """A project alone, as its commands run it."""
    # Each step already uses every core, and a process of its own would import everything again.
    alone = dg.Definitions(executor=dg.in_process_executor)
    return dg.Definitions.merge(_placed(project, Placement(), keep_fresh), alone)


def _placed(project: Project, placement: Placement, keep_fresh: str | None) -> dg.Definitions:
    steps = list(steps_of(project).values())
    watching = [step for step in steps if step.watched]
    return dg.Definitions(
        assets=[
            *(observed_source(step, placement) for step in watching),
            *(asset_of(step, placement) for step in steps),
        ],
        sensors=[watcher(watching, placement)],
        schedules=[keeper(steps, placement, keep_fresh)],
    )
