"""A dataset: a source's rows, checked, split, and written as one Parquet file."""

from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from pipelines.media.hashes import hash_files
from pipelines.sources import Source, columns, splits
from pipelines.sources.source import DEFAULT_RATIOS, ROW
from pipelines.steps.step import GONE, Outcome, Step
from store import ReelfuseError
from store.hashing import hash_rows_sql, hash_values
from store.manifest import Dataset, Manifest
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
        return f"The rows of {self.source.description}, each with an id and a split."

    @property
    def recipe(self) -> str:
        return hash_values(IMPLEMENTATION, type(self.source).__name__, self.source.model_dump())

    @property
    def reads(self) -> list[str]:
        return self.source.upstream

    @property
    def watched(self) -> str:
        names = [path.name for path in self.source.files(self.project.folder)]
        return " and ".join([*names, f"the saved split of {self.name}, if one was drawn"])

    def files(self, manifest: Manifest) -> dict[str, str]:
        return self._table_hashes() | self._split_hash()

    def build(self, writer: Writer, refresh: bool) -> Outcome:
        before = self._table_hashes()
        with writer.workspace(MEMORY) as db:
            try:
                raw = self.source.read(self.project.folder, db, writer)
                table = parquet(writer.write_query(db, columns.standardize(db, raw, self.source)))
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
            origin=origin, version=Path(file).stem, file=file, rows=sum(sizes.values()), columns=by_column
        )
        shares = ", ".join(
            f"{sizes[split]:,} {split}" for split in [*columns.SPLITS, "none"] if split in sizes
        )
        return Outcome(asset, f"read {asset.rows:,} rows ({shares})")

    def unchanged(self, manifest: Manifest) -> Outcome:
        asset = manifest.datasets[self.name]
        return Outcome(asset, f"up to date, {asset.rows:,} rows")

    def _with_split(self, db: duckdb.DuckDBPyConnection, table: str) -> str:
        source, names = self.source, db.sql(f"FROM {table}").columns
        if source.group:
            columns.find(source.group, names, "group")
        if "split" in names:
            if source.ratios != DEFAULT_RATIOS or source.seed:
                raise ReelfuseError(
                    "A column gives the split, so `ratios` and `seed` cannot apply. Remove them."
                )
            return f"SELECT * EXCLUDE ({ROW}) FROM {table}"
        targets = [one.target for one in self.project.experiments.values() if one.dataset == self.name]
        db.register("__drawn", _as_table(splits.draw(db, table, source, targets, self._saved_split)))
        others = f"* EXCLUDE (id, split, {ROW})"
        return f"SELECT id, split, {others} FROM {table} JOIN __drawn USING (id) ORDER BY {ROW}"

    @property
    def _saved_split(self) -> Path:
        return splits.saved_at(self.project.folder, self.name, self.source)

    def _table_hashes(self) -> dict[str, str]:
        return {path.name: self._hash(path) for path in self.source.files(self.project.folder)}

    def _split_hash(self) -> dict[str, str]:
        path = self._saved_split
        return {f"splits/{path.name}": self._hash(path)} if path.exists() else {}

    def _hash(self, path: Path) -> str:
        [found] = hash_files(self.project.root, [str(path)])
        return found if isinstance(found, str) else GONE


def _as_table(drawn: dict[str, str]) -> "pa.Table":
    import pyarrow as pa

    return pa.table({"id": list(drawn), "split": list(drawn.values())})
