"""A dataset: a source's rows, checked, split, and written as one Parquet file."""

from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from pipelines.media.files import MEDIA
from pipelines.media.hashes import hash_path
from pipelines.sources import Source, columns, splits
from pipelines.sources.reading import ROW, Reading
from pipelines.sources.source import DEFAULT_RATIOS
from pipelines.steps.step import GONE, Outcome, Step
from store import ReelfuseError
from store.entries import Dataset
from store.hashing import hash_rows_sql, hash_values
from store.manifest import Manifest
from store.quoting import identifier, parquet
from store.writer import Writer

if TYPE_CHECKING:
    import pyarrow as pa

IMPLEMENTATION = 1
MEMORY = "1GB"


class DatasetStep(Step):
    group = "datasets"

    @property
    def source(self) -> Source:
        return self.project.datasets[self.name]

    @property
    def description(self) -> str:
        return f"The rows of {self.source.description}."

    @property
    def recipe(self) -> str:
        # Which asset made a file says nothing of its rows. Without the defaults, a new setting changes none.
        settings = self.source.model_dump(mode="json", exclude={"asset"}, exclude_defaults=True)
        return hash_values(IMPLEMENTATION, type(self.source).__name__, settings)

    @property
    def reads(self) -> list[str]:
        return self.source.upstream

    @property
    def watched(self) -> str | None:
        names = [*self.source.watched(self.project.folder), *self.source.environment()]
        if self.source.splitting != "none":
            names.append(f"the saved split of {self.name}, if one was drawn")
        return " and ".join(names) or None

    def files(self, manifest: Manifest) -> dict[str, str]:
        files = self._table_hashes() | self._split_hash()
        if self.source.keeps_media and manifest.asset(self.name) and not (self.project.root / MEDIA).exists():
            files[f"the posters in data/{MEDIA}"] = GONE
        return files

    def build(self, writer: Writer, refresh: bool) -> Outcome:
        before = self._table_hashes()
        with writer.workspace(MEMORY) as db:
            reading = Reading(self.name, self.project.folder, db, writer, self.project.allow_private_urls)
            try:
                raw = self.source.read(reading)
                if self.source.limit:
                    raw = reading.kept(f"FROM {raw} LIMIT {self.source.limit}")
                table = reading.kept(columns.standardize(db, raw, self.source))
                draft = writer.write_query(db, self._with_split(db, table))
            except ReelfuseError as error:
                raise ReelfuseError(f"In {self.source.description}: {error}") from error

            rows = db.sql(f"FROM {parquet(draft)}")
            [hashes] = rows.aggregate(
                ", ".join(hash_rows_sql("id", identifier(c)) for c in rows.columns)
            ).fetchall()
            sizes = dict(rows.aggregate("coalesce(split, 'none'), count(*)").fetchall())
            by_column = dict(zip(rows.columns, hashes, strict=True))

        file = writer.keep(draft, f"datasets/{self.name}")
        origin = self.origin(writer.manifest, before | self._split_hash())
        asset = Dataset(
            origin=origin,
            version=hash_values(file, reading.waiting, reading.dropped),
            file=file,
            rows=sum(sizes.values()),
            columns=by_column,
            waiting=reading.waiting,
            dropped=reading.dropped,
        )
        notes = [f"{sizes[split]:,} {split}" for split in columns.SPLITS if split in sizes]
        notes += [f"{sizes['none']:,} in no split"] if notes and "none" in sizes else []
        notes += [f"dropped {reading.dropped}"] if reading.dropped else []
        return Outcome(asset, f"read {asset.rows:,} rows" + (f" ({', '.join(notes)})" if notes else ""))

    def unchanged(self, manifest: Manifest) -> Outcome:
        asset = manifest.datasets[self.name]
        return Outcome(asset, f"up to date, {asset.rows:,} rows")

    def _with_split(self, db: duckdb.DuckDBPyConnection, table: str) -> str:
        source, names = self.source, db.sql(f"FROM {table}").columns
        if source.group:
            columns.find(source.group, names, "group")
        if source.splitting == "none" and "split" not in names:
            return f"SELECT id, NULL::VARCHAR AS split, * EXCLUDE (id, {ROW}) FROM {table} ORDER BY {ROW}"
        if "split" in names and source.splitting != "completed":
            if source.ratios != DEFAULT_RATIOS or source.seed:
                raise ReelfuseError(
                    "A column gives the split, so `ratios` and `seed` cannot apply. Remove them."
                )
            return f"SELECT * EXCLUDE ({ROW}) FROM {table} ORDER BY {ROW}"
        studies = (one.study for one in self.project.experiments.values())
        targets = [one for study in studies if study.dataset == self.name for one in study.targets]
        db.register("__drawn", _as_table(splits.draw(db, table, source, targets, self._saved_split)))
        others = ", ".join(f"given.{identifier(name)}" for name in names if name not in ("id", "split", ROW))
        return f"SELECT id, __drawn.split, {others} FROM {table} given JOIN __drawn USING (id) ORDER BY {ROW}"

    @property
    def _saved_split(self) -> Path:
        return splits.saved_at(self.project.folder, self.name, self.source)

    def _table_hashes(self) -> dict[str, str]:
        source, folder = self.source, self.project.folder
        hashes = {name: source.version(folder, path) or GONE for name, path in source.watched(folder).items()}
        return hashes | source.environment()

    def _split_hash(self) -> dict[str, str]:
        path = self._saved_split
        return {f"splits/{path.name}": hash_path(path) or GONE} if path.exists() else {}


def _as_table(drawn: dict[str, str]) -> "pa.Table":
    import pyarrow as pa

    return pa.table({"id": list(drawn), "split": list(drawn.values())})
