"""Which embedding is mapped, and whose labels and errors colour it."""

from dataclasses import dataclass
from functools import cached_property

from pipelines.project import Project
from pipelines.report.findings import Findings
from pipelines.steps import steps_of
from pipelines.steps.freshness import is_current
from store import ReelfuseError, Store
from store.errors import Stale, choices


@dataclass(frozen=True)
class Subject:
    project: Project
    store: Store
    embedding: str
    experiment: str | None
    by_error: bool
    """Whether errors are the first colours, as they are when the experiment was named."""

    @property
    def dataset(self) -> str:
        return self.project.embeddings[self.embedding].dataset

    @property
    def label(self) -> str:
        """The column that colours the map."""
        if self.experiment:
            return self.project.experiments[self.experiment].study.targets[0]
        return next(iter(self.project.datasets[self.dataset].label_columns), "split")

    @cached_property
    def findings(self) -> Findings | None:
        """None unless the experiment is up to date."""
        if self.experiment and is_current(steps_of(self.project), self.experiment, self.store.manifest):
            return Findings(self.project, self.store, self.experiment)
        return None


def choose(project: Project, store: Store, embedding: str | None, experiment: str | None) -> Subject:
    manifest, studies = store.manifest, {name: one.study for name, one in project.experiments.items()}
    if experiment and experiment not in studies:
        raise ReelfuseError(f"There is no experiment '{experiment}'. {choices(experiment, studies)}")
    if not embedding:
        candidates = studies[experiment].inputs if experiment else project.embeddings
        if not (embedding := next((name for name in candidates if name in manifest.embeddings), None)):
            raise ReelfuseError(
                "No embedding has been made yet. `reelfuse run` makes those of the project file."
            )
    if embedding not in project.embeddings:
        raise ReelfuseError(f"There is no embedding '{embedding}'. {choices(embedding, project.embeddings)}")
    dataset = project.embeddings[embedding].dataset
    if manifest.outdated(embedding) or manifest.embeddings[embedding].dataset != dataset:
        raise Stale(embedding)
    fitting = [name for name, study in studies.items() if study.dataset == dataset]
    if experiment and experiment not in fitting:
        raise ReelfuseError(
            f"'{experiment}' is about '{studies[experiment].dataset}', and '{embedding}' is an embedding "
            f"of '{dataset}'. Name an experiment and an embedding of one dataset."
        )
    fitting.sort(
        key=lambda name: (
            not is_current(steps_of(project), name, manifest),
            embedding not in studies[name].inputs,
        )
    )
    return Subject(
        project, store, embedding, experiment or next(iter(fitting), None), by_error=bool(experiment)
    )
