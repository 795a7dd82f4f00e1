"""A project as Dagster definitions."""

import dagster as dg

from pipelines.assets.observations import observed_source, watcher
from pipelines.assets.tables import asset_of
from pipelines.project import Project
from pipelines.steps import steps_of


def definitions_of(project: Project) -> dg.Definitions:
    steps = list(steps_of(project).values())
    watching = [step for step in steps if step.watched]
    return dg.Definitions(
        assets=[*map(observed_source, watching), *map(asset_of, steps)],
        sensors=[watcher(watching)],
        # Each step already uses every core, and a process of its own would import everything again.
        executor=dg.in_process_executor,
    )
