"""A datasheet: what a film dataset holds, and how it came to."""

from pathlib import Path

from pipelines.films import datasheet
from pipelines.films.schema import require_films
from pipelines.steps.step import Outcome, Step
from store import Store
from store.entries import Datasheet
from store.hashing import hash_values
from store.manifest import Manifest
from store.writer import Writer

IMPLEMENTATION = 1


class DatasheetStep(Step):
    group = "datasheets"

    @property
    def dataset(self) -> str:
        return self.project.datasheets[self.name]

    @property
    def description(self) -> str:
        return f"The figures, coverage and terms of {self.dataset}, beside those of the MM-IMDb paper."

    @property
    def recipe(self) -> str:
        return hash_values(IMPLEMENTATION, self.reads)

    @property
    def reads(self) -> list[str]:
        """The dataset, after every dataset that leads to it."""
        leading = {self.dataset}
        for name, source in reversed(self.project.datasets.items()):
            if name in leading:
                leading.update(source.upstream)
        return [name for name in self.project.datasets if name in leading]

    def build(self, writer: Writer, refresh: bool) -> Outcome:
        require_films(writer.manifest, self.dataset, "A datasheet")
        terms = {name: self.project.datasets[name].terms for name in self.reads}
        draft = writer.draft(".md")
        draft.write_text(datasheet.write(Store(writer.root), self.dataset, terms), encoding="utf-8")
        file = writer.keep(draft, f"datasheets/{self.name}")
        asset = Datasheet(origin=self.origin(writer.manifest, {}), version=Path(file).stem, file=file)
        return Outcome(asset, f"written (`reelfuse export {self.name}` saves it as Markdown)")

    def unchanged(self, manifest: Manifest) -> Outcome:
        return Outcome(manifest.datasheets[self.name], "up to date")
