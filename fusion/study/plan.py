"""What an experiment asks for."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from fusion.estimator import Estimator
from fusion.tasks import Kind

PAPER_TRIALS = 25


class Spread(Protocol):
    """Calls `function(shared, item)` for each item, `width` at a time, and gives the results in any order."""

    width: int

    def __call__(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Iterable[Any]
    ) -> Iterator[Any]: ...


class Here:
    width = 1

    def __call__(
        self, function: Callable[[Any, Any], Any], shared: Any, items: Iterable[Any]
    ) -> Iterator[Any]:
        return (function(shared, item) for item in items)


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
