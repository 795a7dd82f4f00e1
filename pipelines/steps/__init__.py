"""The work behind each asset, as plain Python: what it depends on, whether it is fresh, how it is built."""

from pipelines.project import Project
from pipelines.steps.dataset import DatasetStep
from pipelines.steps.datasheet import DatasheetStep
from pipelines.steps.experiment import ExperimentStep
from pipelines.steps.joined import embedding_step
from pipelines.steps.step import Step

__all__ = ["Step", "steps_of"]


def steps_of(project: Project) -> dict[str, Step]:
    """Each step comes after those that it reads."""
    steps = [
        *(DatasetStep(project, name) for name in project.datasets),
        *(DatasheetStep(project, name) for name in project.datasheets),
        *(
            embedding_step(project, name) if name in project.embeddings else ExperimentStep(project, name)
            for name in project.order
        ),
    ]
    return {step.name: step for step in steps}
