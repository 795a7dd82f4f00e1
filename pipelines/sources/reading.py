"""What a source has to work with while it is read."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from store.quoting import file_literal, literal, parquet
from store.writer import Writer

ROW = "__row"
"""The column in which a source numbers its rows, as its user would look for them."""


@dataclass
class Reading:
    name: str
    folder: Path
    db: duckdb.DuckDBPyConnection
    writer: Writer
    allow_private_urls: bool = False
    waiting: str = ""
    """Set by a source that has more to fetch another time."""
    dropped: str = ""
    """Set by a source that leaves rows out: how many, and why."""

    def dataset(self, name: str) -> str:
        """A table expression for an upstream dataset."""
        return parquet(self.writer.root / self.writer.manifest.datasets[name].file)

    def rows(self, query: str) -> Iterator[dict[str, Any]]:
        with closing(self.db.cursor()) as cursor:
            names = [column[0] for column in cursor.execute(query).description]
            while batch := cursor.fetchmany(256):
                yield from (dict(zip(names, row, strict=True)) for row in batch)

    def table(self, rows: Iterable[Mapping[str, Any]], columns: Mapping[str, str]) -> str:
        """A table expression for a stream of rows, given each column's SQL type. An absent key is null."""
        draft = self.writer.draft(".jsonl")
        with draft.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row, default=str) + "\n" for row in rows)
        kinds = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in columns.items())
        options = f"columns = {{{kinds}}}, format = 'newline_delimited', hive_partitioning = false"
        return self.kept(f"FROM read_json({file_literal(draft)}, {options})")

    def kept(self, query: str) -> str:
        """A table expression for a query's result, which is computed once."""
        return f"(FROM {parquet(self.writer.write_query(self.db, query))})"


def numbered(table: str) -> str:
    return f"(SELECT *, row_number() OVER () AS {ROW} FROM {table})"
