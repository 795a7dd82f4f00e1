"""An embedding: find the inputs that have no vector yet, encode those, and map every id to its vector."""

import time
from pathlib import Path
from typing import Any

import duckdb

from pipelines.encoders import weights
from pipelines.media.files import Locator
from pipelines.media.hashes import hash_folder
from pipelines.project import EmbeddingSettings
from pipelines.runtime import fidelity
from pipelines.runtime.extraction import extract
from pipelines.runtime.session import Item
from pipelines.sources.columns import find
from pipelines.steps import inputs, planning
from pipelines.steps.step import GONE, Outcome, Step
from store.hashing import hash_values
from store.manifest import Embedding, Manifest
from store.writer import Writer, fingerprint

MEMORY = "256MB"


class EmbeddingStep(Step):
    group = "embeddings"

    @property
    def settings(self) -> EmbeddingSettings:
        return self.project.embeddings[self.name]

    @property
    def description(self) -> str:
        settings = self.settings
        return f"A vector for each {settings.column} of {settings.dataset}, by {settings.encoder.model}."

    @property
    def recipe(self) -> str:
        encoder = self.settings.encoder
        return hash_values(self.reads, encoder.name, encoder.implementation, encoder.model_dump())

    @property
    def reads(self) -> list[str]:
        return [f"{self.settings.dataset}.{self.settings.column}"]

    @property
    def watched(self) -> str | None:
        watched = {self._media_label: self.fetches, self._model_label: self._model_folder}
        return " and ".join(label for label, applies in watched.items() if applies) or None

    @property
    def fetches(self) -> bool:
        return self.settings.encoder.takes == "files"

    def files(self, manifest: Manifest) -> dict[str, str]:
        files, built = {}, manifest.asset(self.name)
        if folder := self._model_folder:
            files[self._model_label] = hash_folder(self.project.root, folder)
        elif built and self._model_label in built.origin.files:
            files[self._model_label] = GONE
        if self.fetches and manifest.version_of(self.reads[0]):
            with duckdb.connect() as db:
                files[self._media_label] = inputs.files_version(db, self._cells(db, manifest), self._locator)
        return files

    def build(self, writer: Writer, refresh: bool) -> Outcome:
        encoder, manifest = self.settings.encoder, writer.manifest
        with writer.workspace(MEMORY) as db:
            table, files, unfetched = self._inputs(db, writer, refresh)
            planning.count_or_fail(db, table, self.settings.column)
            model = weights.resolve(
                encoder.model, encoder.revision, self.project.folder, writer.root, manifest.pins
            )
            identity = encoder.identity(model)
            key = fingerprint(identity)
            pending = planning.pending(db, writer, table, key)

        manifest.started[self.name] = key
        figures, failures = self._encode(writer, model, identity, pending)
        with writer.workspace(MEMORY) as db:
            index = planning.index(db, writer, table, failures)
            rows, failed = planning.count_or_fail(db, index, self.settings.column)
            content = planning.content_hash(db, index)

        asset = Embedding(
            origin=self.origin(
                manifest, files | ({self._model_label: model.revision} if model.local else {})
            ),
            version=hash_values(key, content),
            dataset=self.settings.dataset,
            fingerprint=key,
            file=writer.keep(index, f"embeddings/{self.name}"),
            rows=rows,
            failed=failed,
            waiting=f"{len(unfetched):,} downloads are to be tried again, for {min(unfetched.values())}"
            if unfetched
            else "",
        )
        return _outcome(asset, **figures)

    def unchanged(self, manifest: Manifest) -> Outcome:
        return _outcome(manifest.embeddings[self.name])

    def _inputs(
        self, db: duckdb.DuckDBPyConnection, writer: Writer, refresh: bool
    ) -> tuple[Path, dict[str, str], dict[str, str]]:
        """The table of inputs, the version of its files, and the URLs to try again."""
        cells = self._cells(db, writer.manifest)
        if not self.fetches:
            return inputs.of_texts(db, writer, cells), {}, {}
        unfetched = inputs.fetch(db, cells, writer.root, self.project.allow_private_urls, refresh)
        table, version = inputs.of_files(db, writer, cells, self._locator, unfetched)
        return table, {self._media_label: version}, unfetched

    def _encode(
        self, writer: Writer, model: weights.Weights, identity: dict[str, Any], pending: Path
    ) -> tuple[dict[str, Any], dict[str, str]]:
        import pyarrow.parquet as pq

        file = pq.ParquetFile(pending)
        if not (total := file.metadata.num_rows):
            return {}, {}
        sessions = self.settings.encoder.sessions(model, fingerprint(identity))
        session = fidelity.fastest_faithful(sessions, planning.sample(pending, fidelity.SAMPLE), total)

        started = time.monotonic()
        items = (Item(**row) for batch in file.iter_batches(256) for row in batch.to_pylist())
        failures = extract(writer, identity, session, items, total, self.name)
        rate = total / (time.monotonic() - started)
        return {
            "encoded": total - len(failures),
            "rate": rate,
            "how": f"{session.precision} on {session.device}",
        }, failures

    def _cells(self, db: duckdb.DuckDBPyConnection, manifest: Manifest) -> str:
        dataset = manifest.datasets[self.settings.dataset]
        column = find(self.settings.column, dataset.columns, "column")
        return inputs.cells(db, self.project.root / dataset.file, column, self.settings.encoder.takes)

    @property
    def _model_folder(self) -> Path | None:
        return weights.local_folder(self.settings.encoder.model, self.project.folder)

    @property
    def _locator(self) -> Locator:
        return Locator(self.project.root, self.project.media_folders(self.settings.dataset))

    @property
    def _media_label(self) -> str:
        return f"the files in {self.reads[0]}"

    @property
    def _model_label(self) -> str:
        return f"the model folder {self.settings.encoder.model}"


def _outcome(asset: Embedding, encoded: int = 0, rate: float = 0, how: str = "") -> Outcome:
    counts = {"encoded": encoded, "reused": asset.rows - encoded, "failed": asset.failed}
    summary = ", ".join(f"{count:,} {word}" for word, count in counts.items())
    figures: dict[str, int | float | str] = {f"rows_{word}": count for word, count in counts.items()}
    if encoded:
        figures |= {"rows_per_second": round(rate, 1), "processor": how}
        summary += f" ({rate:,.0f} rows/s, {how})"
    return Outcome(asset, summary, figures)
