"""CSV and TSV files: where the header is, and which rows are sound.

DuckDB's sniffer is not used. Given one ragged row, or two titles with apostrophes, it settles on a
dialect that drops or merges rows without an error.
"""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import charset_normalizer
import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from more_itertools import chunked

from pipelines.sources.cells import refuse_if_wide
from pipelines.sources.kinds import typed
from pipelines.sources.reading import ROW
from store import ReelfuseError
from store.quoting import identifier, parquet
from store.writer import Writer

DELIMITERS = ",\t;|"
HEADER_WITHIN = 50
MAX_CELL = 16 * 2**20
BATCH = 8192


def as_utf8(path: Path, encoding: str | None, writer: Writer) -> Path:
    """The file itself if it is plain UTF-8, or else a scratch copy that is."""
    if encoding is None:
        with suppress(UnicodeDecodeError), path.open(encoding="utf-8") as file:
            blocks = iter(lambda: file.read(2**20), "")
            if not any("\ufeff" in block or "\0" in block for block in blocks):
                return path
        # Other single-byte encodings cannot be told from Windows-1252 by a few accents: they must be named.
        guess = charset_normalizer.from_path(
            path, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"]
        ).best()
        if guess is None:
            raise ReelfuseError(
                'It is not UTF-8, UTF-16 or Windows-1252. Name its encoding, as in encoding = "cp1251".'
            )
        encoding = guess.encoding
    copy = writer.draft(path.suffix)
    try:
        with (
            path.open(encoding=encoding, newline="") as source,
            copy.open("w", encoding="utf-8", newline="") as out,
        ):
            out.write(source.read(1).lstrip("\ufeff"))
            out.writelines(source)
    except (LookupError, UnicodeError) as error:
        raise ReelfuseError(f"It cannot be read as {encoding}: {error}.") from error
    return copy


def read(db: duckdb.DuckDBPyConnection, path: Path, keys: list[str], texts: list[str], writer: Writer) -> str:
    """A table expression for a UTF-8 file, in which `texts` stay text. `ROW` counts as a spreadsheet does."""
    csv.field_size_limit(MAX_CELL)
    delimiter, header_row, names = _find_header(path, keys)
    draft = writer.draft()
    try:
        _copy(_rows(path, delimiter, header_row, len(names), csv.QUOTE_MINIMAL), names, draft)
    except csv.Error as error:
        if delimiter != "\t":
            raise ReelfuseError(str(error)) from error
        # Most programs that write TSV quote nothing, and leave the quotation marks in a title bare.
        _copy(_rows(path, delimiter, header_row, len(names), csv.QUOTE_NONE), names, draft)

    table, kept = parquet(draft), {name.strip().lower() for name in [keys[0], *texts]}
    columns = [
        column if name.lower() in kept else f"{typed(db, table, column)} AS {column}"
        for name, column in zip(names, map(identifier, names), strict=True)
    ]
    return f"(SELECT {', '.join(columns)}, {ROW} FROM {table})"


def _find_header(path: Path, keys: list[str]) -> tuple[str, int, list[str]]:
    """The first row that names one of `keys` or, failing that, is filled and as wide as the next."""
    candidates = []
    for delimiter in DELIMITERS:
        rows: list[tuple[int, list[str]]] = []
        with path.open(encoding="utf-8", newline="") as file, suppress(csv.Error):
            numbered = enumerate(csv.reader(file, delimiter=delimiter, skipinitialspace=True), 1)
            rows += islice(((n, [c.strip() for c in row]) for n, row in numbered if any(row)), HEADER_WITHIN)
        for (number, cells), (_, below) in zip(rows, rows[1:] + rows[-1:], strict=True):
            names_id = any(key and key.lower() in map(str.lower, cells) for key in keys)
            tabular = len(below) == len(cells) and sum(map(bool, cells)) > max(1, len(cells) / 2)
            candidates.append((names_id, names_id or tabular, -number, len(cells), delimiter, cells))
    if not candidates:
        raise ReelfuseError("The file is empty.")
    *_, negated_row, _, delimiter, cells = max(candidates, key=lambda candidate: candidate[:4])
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    refuse_if_wide(len(cells))
    names = [cell or f"column{position}" for position, cell in enumerate(cells)]
    lowered = [name.lower() for name in names]
    if twice := [name for name in names if lowered.count(name.lower()) > 1]:
        raise ReelfuseError(
            f"The header, in row {-negated_row}, has two columns named '{twice[0]}'. Rename one."
        )
    return delimiter, -negated_row, names


def _rows(path: Path, delimiter: str, header: int, width: int, quoting: int) -> Iterator[list[object]]:
    number = 0
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)  # type: ignore[arg-type]
        try:
            for number, row in enumerate(reader, 1):
                if number <= header or not any(map(str.strip, row)):
                    continue
                if len(row) != width and (len(row) < width or any(map(str.strip, row[width:]))):
                    raise ReelfuseError(
                        f"Row {number} has {len(row)} cells, and the header has {width}. "
                        f"A cell that holds {delimiter!r} or a line break needs double quotes around it."
                    )
                yield [*row[:width], number]
        except csv.Error as error:
            raise csv.Error(f"Row {number + 1} cannot be read ({error}). Check its double quotes.") from error


def _copy(rows: Iterator[list[object]], names: list[str], draft: Path) -> None:
    schema = pa.schema([*((name, pa.string()) for name in names), (ROW, pa.int64())])
    with pq.ParquetWriter(
        draft, schema, compression="none", use_dictionary=False, write_statistics=False
    ) as out:
        for batch in chunked(rows, BATCH):
            *texts, numbers = zip(*batch, strict=True)
            trimmed = (pc.utf8_trim_whitespace(pa.array(column, pa.string())) for column in texts)
            cells = (pc.if_else(pc.equal(column, ""), None, column) for column in trimmed)
            out.write_table(pa.table([*cells, numbers], schema=schema))
