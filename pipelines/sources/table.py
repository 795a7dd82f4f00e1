"""Sources `table` and `interactions`: a CSV, TSV, JSON Lines or Parquet file, or a workbook."""

import re
from pathlib import Path

import duckdb

from pipelines.media.files import local_path
from pipelines.sources.cells import refuse_if_wide
from pipelines.sources.reading import ROW, Reading, numbered
from pipelines.sources.source import Source, Splitting
from store import ReelfuseError
from store.quoting import file_literal, identifier, literal, parquet

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
JSON = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
NUMBER = "row number"


class TableSource(Source):
    path: str
    encoding: str | None = None
    sheet: str | None = None
    """Of a workbook in which several have the id column."""

    @property
    def description(self) -> str:
        return self.path

    def files(self, folder: Path) -> list[Path]:
        return [local_path(folder, self.path)]

    def media_folders(self, folder: Path) -> list[Path]:
        return [local_path(folder, self.path).parent]

    def read(self, reading: Reading) -> str:
        [path] = self.existing_files(reading.folder)
        return read_table(reading, path, [self.id], self.text_columns, self.encoding, self.sheet)


class InteractionsSource(TableSource):
    """A table of events, such as ratings, whose rows need neither an id nor a split."""

    id: str = ""

    @property
    def splitting(self) -> Splitting:
        return "none"

    def read(self, reading: Reading) -> str:
        rows = super().read(reading)
        return rows if self.id else f"(SELECT *, {ROW} AS {identifier(NUMBER)} FROM {rows})"

    @property
    def id_column(self) -> str:
        return self.id or NUMBER


def read_table(
    reading: Reading,
    path: Path,
    keys: list[str],
    texts: list[str],
    encoding: str | None = None,
    sheet: str | None = None,
) -> str:
    """A table expression for a file. Any of `keys` marks a header. The first stays text, like `texts`."""
    from pipelines.sources import delimited

    db, writer, suffix = reading.db, reading.writer, path.suffix.lower()
    if not path.stat().st_size:
        raise ReelfuseError("The file is empty.")
    if suffix in DELIMITED:
        return delimited.read(db, delimited.as_utf8(path, encoding, writer), keys, texts, writer)
    if suffix in WORKBOOKS:
        from pipelines.sources.workbooks import to_csv

        copy = to_csv(path, writer.draft(".csv"), sheet, keys, delimited.HEADER_WITHIN)
        return delimited.read(db, copy, keys, texts, writer)
    if suffix in JSON:
        return numbered(_json_rows(db, delimited.as_utf8(path, encoding, writer), keys[0]))
    if suffix in PARQUET:
        return numbered(parquet(path))
    known = ", ".join(DELIMITED + WORKBOOKS + JSON + PARQUET)
    raise ReelfuseError(f"A table's name must end in one of {known}. Save it as CSV or Parquet.")


def _json_rows(db: duckdb.DuckDBPyConnection, path: Path, id_column: str) -> str:
    """Left alone, DuckDB respells text that looks like a date or a UUID, and rounds a very long id."""
    file = f"{file_literal(path)}, records = true, hive_partitioning = false"
    guessed = db.sql(f"FROM read_json({file}, sample_size = -1, map_inference_threshold = -1)")
    refuse_if_wide(len(guessed.columns))
    kinds, values = [], []
    for name, kind in zip(guessed.columns, map(str, guessed.types), strict=True):
        is_id, column = name.strip().lower() == id_column.strip().lower(), identifier(name)
        as_written = "VARCHAR" if is_id else re.sub(r"^(DATE|TIME[A-Z_ ]*|UUID)", "VARCHAR", kind)
        kinds.append(f"{literal(name)}: {literal(as_written)}")
        values.append(
            f"regexp_replace({column}, '\\.0$', '') AS {column}" if is_id and kind == "DOUBLE" else column
        )
    return f"(SELECT {', '.join(values)} FROM read_json({file}, columns = {{{', '.join(kinds)}}}))"
