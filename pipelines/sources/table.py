"""Source `table`: a CSV, TSV, JSON Lines or Parquet file."""

from pathlib import Path

import duckdb

from pipelines.sources.source import ROW, Source
from store import ReelfuseError
from store.quoting import file_literal, parquet
from store.writer import Writer

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
JSON = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq")


class TableSource(Source):
    path: str
    encoding: str | None = None

    @property
    def description(self) -> str:
        return self.path

    def files(self, folder: Path) -> list[Path]:
        return [folder / Path(self.path.replace("\\", "/")).expanduser()]

    def read(self, folder: Path, db: duckdb.DuckDBPyConnection, writer: Writer) -> str:
        from pipelines.sources import delimited

        [path] = self.files(folder)
        suffix = path.suffix.lower()
        if not path.is_file():
            raise ReelfuseError(
                f"There is no file {path}. A dataset's `path` starts from the project's folder."
            )
        if suffix in DELIMITED:
            return delimited.read(db, delimited.as_utf8(path, self.encoding, writer), self.id, writer)
        if suffix in JSON:
            text = file_literal(delimited.as_utf8(path, self.encoding, writer))
            rows = f"read_json({text}, sample_size = -1, records = true, hive_partitioning = false)"
        elif suffix in PARQUET:
            rows = parquet(path)
        else:
            known = ", ".join(DELIMITED + JSON + PARQUET)
            raise ReelfuseError(f"A table's name must end in one of {known}. Save it as CSV or Parquet.")
        return f"(SELECT *, row_number() OVER () AS {ROW} FROM {rows})"
