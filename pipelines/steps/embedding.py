"""An embedding: what it depends on, and its inputs' way through one stage of encoding or two."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from pipelines.encoders.encoder import Stateful
from pipelines.media.files import Locator, local_path
from pipelines.media.hashes import hash_path
from pipelines.project.embeddings import EmbeddingSettings
from pipelines.sources.columns import find
from pipelines.steps import cells, inputs
from pipelines.steps.encoding import MEMORY, Made, Stage, Work
from pipelines.steps.step import GONE, Outcome, Step
from store import ReelfuseError
from store.entries import Embedding, Index
from store.hashing import hash_values
from store.manifest import Manifest
from store.quoting import parquet
from store.writer import Writer


class EmbeddingStep(Step):
    group = "embeddings"

    @property
    def settings(self) -> EmbeddingSettings:
        return self.project.embeddings[self.name]

    @property
    def description(self) -> str:
        settings = self.settings
        what = settings.source or " and ".join(settings.columns)
        return f"A vector for each {what} of {settings.dataset}, by {settings.encoder.title}."

    @property
    def recipe(self) -> str:
        stages = filter(None, [self.settings.encoder, self.settings.encoder.then])
        encoders = [(one.name, one.implementation, one.model_dump(exclude_defaults=True)) for one in stages]
        return hash_values(self.reads, *encoders, *["indexed"] * self.settings.index)

    @property
    def is_fitted(self) -> bool:
        encoder = self.settings.encoder
        return isinstance(encoder.then or encoder, Stateful)

    @property
    def reads(self) -> list[str]:
        settings = self.settings
        columns = [*settings.columns, *(["split"] if self.is_fitted else [])]
        own = [f"{settings.dataset}.{column}" for column in columns]
        return [*filter(None, [settings.source]), *own, *settings.reads]

    @property
    def watched(self) -> str | None:
        labels = [label for label, path in self._paths.items() if path.exists()]
        return " and ".join([self._media_label] * self.fetches + labels) or None

    @property
    def fetches(self) -> bool:
        return self.settings.encoder.takes == "files"

    def files(self, manifest: Manifest) -> dict[str, str]:
        files, built = self._path_hashes(), manifest.asset(self.name)
        files |= {
            label: GONE for label in self._paths if built and label in built.origin.files.keys() - files
        }
        if self.fetches and manifest.version_of(self.reads[0]):
            with duckdb.connect() as db:
                files[self._media_label] = inputs.files_version(db, self._cells(db, manifest), self._locator)
        return files

    def build(self, writer: Writer, refresh: bool) -> Outcome:
        settings, manifest, files = self.settings, writer.manifest, self._path_hashes()
        for dataset, _, column in (
            reference.partition(".") for reference in settings.reads if "." in reference
        ):
            find(column, manifest.datasets[dataset].columns, "item`, `by` or `key")
        source = manifest.embeddings[settings.source] if settings.source else None
        table, unfetched = self._inputs(writer, source, files, refresh)
        train = self.train_query(writer, [])

        stage = Stage(
            writer,
            self.project.folder,
            self.name,
            settings.encoder,
            table,
            train,
            source,
            ray=self.project.ray,
        )
        raw = None
        made = stage.make()
        work = made.work
        if settings.encoder.then:
            raw = made.index
            table = inputs.of_vectors(writer, raw, keep_failures=True)
            made = replace(stage, encoder=settings.encoder.then, table=table, source=raw).make()

        retry = (
            f"{len(unfetched):,} downloads are to be tried again, for {min(unfetched.values(), default='')}"
        )
        asset = self.asset_of(writer, made, files, raw=raw, waiting=retry if unfetched else "")
        return outcome_of(asset, work)

    def unchanged(self, manifest: Manifest) -> Outcome:
        return outcome_of(manifest.embeddings[self.name], Work())

    def refitted(self, writer: Writer, held: list[str], asset: str) -> Index:
        """Its vectors if these train rows are not learnt from. The work is kept as that of `asset`."""
        settings, stored = self.settings, writer.manifest.embeddings[self.name]
        if not self.is_fitted:
            return stored
        source = self.upstream_index(writer, settings.source, held, asset) if settings.source else stored.raw
        table = (
            inputs.of_vectors(writer, source, False) if source else self._inputs(writer, None, {}, False)[0]
        )
        encoder, train = settings.encoder.then or settings.encoder, self.train_query(writer, held)
        return Stage(writer, self.project.folder, asset, encoder, table, train, source).make().index

    def asset_of(self, writer: Writer, made: Made, files: dict[str, str], **more: Any) -> Embedding:
        if self.settings.index:
            from store import approximate

            more["approximate"] = approximate.update(
                writer, made.index, writer.manifest.embeddings.get(self.name)
            )
        return Embedding(
            **made.index.model_dump(),
            origin=self.origin(writer.manifest, files),
            version=made.version,
            dataset=self.settings.dataset,
            rows=made.rows,
            failed=made.failed,
            **more,
        )

    def upstream_index(self, writer: Writer, name: str, held: list[str], asset: str) -> Index:
        from pipelines.steps.joined import embedding_step

        step = embedding_step(self.project, name)
        return step.refitted(writer, held, asset) if held else writer.manifest.embeddings[name]

    def train_query(self, writer: Writer, held: list[str]) -> str:
        rows = parquet(writer.root / writer.manifest.datasets[self.settings.dataset].file)
        return (
            f"SELECT id FROM {rows} ANTI JOIN {inputs.of_ids(writer, held)} USING (id) WHERE split = 'train'"
        )

    def _inputs(
        self, writer: Writer, source: Index | None, files: dict[str, str], refresh: bool
    ) -> tuple[Path, dict[str, str]]:
        """The table of inputs, and the URLs to try again. The version of its files is put in `files`."""
        if source:
            if (kind := writer.manifest.vectors[source.fingerprint].form.kind) in ("tokens", "pixels"):
                raise ReelfuseError(f"'{self.settings.source}' holds {kind}, not vectors.")
            return inputs.of_vectors(writer, source, keep_failures=False), {}
        with writer.workspace(MEMORY) as db:
            query = self._cells(db, writer.manifest)
            if not db.sql(f"{query} LIMIT 1").fetchall():
                raise ReelfuseError(f"Column '{self.settings.columns[0]}' is blank in every row.")
            locator = self._locator if self.fetches else None
            found = inputs.of_cells(db, writer, query, locator, self.project.allow_private_urls, refresh)
        files |= {self._media_label: found.files_version} if locator else {}
        return found.table, found.unfetched

    def _cells(self, db: duckdb.DuckDBPyConnection, manifest: Manifest) -> str:
        dataset = manifest.datasets[self.settings.dataset]
        columns = [find(column, dataset.columns, "column") for column in self.settings.columns]
        return cells.query(db, self.project.root / dataset.file, columns, self.settings.encoder.takes)

    @property
    def _paths(self) -> dict[str, Path]:
        """What the encoder may read, by its label. A name that is no path here may be one on the hub."""
        return {path: local_path(self.project.folder, path) for path in self.settings.encoder.paths}

    def _path_hashes(self) -> dict[str, str]:
        hashes = {label: hash_path(path) for label, path in self._paths.items()}
        return {label: found for label, found in hashes.items() if found}

    @property
    def _locator(self) -> Locator:
        return Locator(self.project.root, self.project.media_folders(self.settings.dataset))

    @property
    def _media_label(self) -> str:
        return f"the files in {self.reads[0]}"


def outcome_of(asset: Embedding, work: Work) -> Outcome:
    counts = {"encoded": work.encoded, "reused": asset.rows - work.encoded, "failed": asset.failed}
    summary = ", ".join(f"{count:,} {word}" for word, count in counts.items())
    figures: dict[str, int | float | str] = {f"rows_{word}": count for word, count in counts.items()}
    summary += f", {asset.withheld:,} kept for the network to learn from" * bool(asset.withheld)
    if work.encoded:
        shares = work.shares or {}
        figures |= {"rows_per_second": round(work.rate, 1), "processor": work.how}
        figures |= {what.replace(" ", "_"): share for what, share in shares.items()}
        notes = [
            f"{work.rate:,.0f} rows/s",
            work.how,
            *(f"{share:.1%} of {what}" for what, share in shares.items()),
        ]
        summary += f" ({', '.join(notes)})"
    if asset.approximate:
        figures["index_recall"] = asset.approximate.recall
        summary += f"; its index finds {asset.approximate.recall:.1%} of the 10 nearest"
    return Outcome(asset, summary, figures)
