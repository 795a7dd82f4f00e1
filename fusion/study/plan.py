"""What an experiment asks for."""

from dataclasses import dataclass
from typing import Any

from fusion.estimator import Estimator
from fusion.tasks import Kind

PAPER_TRIALS = 25


@dataclass(frozen=True)
class Search:
    trials: int
    paper: bool = False
    """Draw at random from the GMU paper's ranges, and not by Optuna's TPE from ours."""


@dataclass(frozen=True)
class Candidate:
    name: str
    model: Estimator
    inputs: list[str]
    search: Search | None = None
    noise: tuple[float, ...] = ()
    """The levels at which it is also tested, and trained."""

    @property
    def identity(self) -> list[Any]:
        """All that its results depend on besides the rows. An option that is set is never searched."""
        search = self.search and [vars(self.search), sorted(self.model.model_fields_set)]
        return [self.name, self.model.name, self.model.model_dump(), self.inputs, search]


@dataclass(frozen=True)
class Study:
    dataset: str
    inputs: list[str]
    targets: list[str]
    candidates: list[Candidate]
    task: Kind | None = None
    seeds: int = 1
    folds: int = 0
    group: str | None = None
    metric: str | None = None
    """By which the models are ranked. Left out, it follows from the task."""

    @property
    def target(self) -> str:
        return " and ".join(self.targets)
