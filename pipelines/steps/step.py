"""The contract of a step."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from pipelines.project import Project
from store.entries import Asset, Origin
from store.manifest import Manifest
from store.writer import Writer

GONE = "gone"
"""Stands in for the hash of files that have been deleted or unmounted."""


@dataclass(frozen=True)
class Outcome:
    asset: Asset
    summary: str
    figures: dict[str, int | float | str] = field(default_factory=dict)


@dataclass(frozen=True)
class Step(ABC):
    project: Project
    name: str

    group: ClassVar[str]

    @property
    @abstractmethod
    def description(self) -> str: ...

    @property
    @abstractmethod
    def recipe(self) -> str:
        """A hash of the settings and of the code's revision."""

    @property
    @abstractmethod
    def reads(self) -> list[str]:
        """What it reads from the store: names of assets, or `dataset.column`."""

    @property
    def upstream(self) -> list[str]:
        return list(dict.fromkeys(reference.partition(".")[0] for reference in self.reads))

    @property
    def watched(self) -> str | None:
        """In words, the files outside the store that it reads, if there are any."""
        return None

    @property
    def fetches(self) -> bool:
        """Whether `--refresh` may give it something new."""
        return False

    def files(self, manifest: Manifest) -> dict[str, str]:
        """The present hash of each thing in `watched`, under a name fit for "… changed"."""
        return {}

    def origin(self, manifest: Manifest, files: dict[str, str]) -> Origin:
        reads = {reference: manifest.version_of(reference) for reference in self.reads}
        return Origin(recipe=self.recipe, reads=reads, files=files)

    @abstractmethod
    def build(self, writer: Writer, refresh: bool) -> Outcome:
        """Do the missing work. The caller publishes the result."""

    @abstractmethod
    def unchanged(self, manifest: Manifest) -> Outcome:
        """The outcome when there is nothing to do."""
