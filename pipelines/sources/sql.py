"""Source `sql`: a query over the project's other datasets."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
from pydantic import field_validator

from pipelines.sources.reading import Reading, numbered
from pipelines.sources.source import Source
from store.quoting import file_literal, identifier, literal, parquet


class SqlSource(Source):
    query: str

    @field_validator("query")
    @classmethod
    def _reads_datasets(cls, query: str) -> str:
        if not _tables(query):
            raise ValueError(
                "the query reads no dataset. Declare its files as datasets, and select from those"
            )
        return query

    @property
    def description(self) -> str:
        return f"a query over {', '.join(self.upstream)}"

    @property
    def upstream(self) -> list[str]:
        return _tables(self.query)

    def media_folders(self, folder: Path) -> list[Path]:
        return []

    def read(self, reading: Reading) -> str:
        db, writer = reading.db, reading.writer
        for name in self.upstream:
            db.execute(f"CREATE TABLE {identifier(name)} AS FROM {reading.dataset(name)}").fetchall()
        scratch = f"{literal(writer.scratch)}, {file_literal(writer.scratch)}"
        # Any other file that the query read could change without the dataset going stale.
        db.execute(f"SET allowed_directories = [{scratch}]; SET enable_external_access = false")
        draft = writer.draft()
        db.sql(self.query).to_parquet(str(draft))
        return numbered(parquet(draft))


@cache
def _tables(query: str) -> list[str]:
    """The tables that a query names, by DuckDB's own parser."""
    with duckdb.connect() as db:
        [(serialized,)] = db.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    tree = json.loads(serialized)
    if tree["error"] or len(tree["statements"]) != 1:
        raise ValueError(f"the query must be one SELECT statement ({tree.get('error_message', 'it is not')})")
    return sorted(set(_named_tables(tree, frozenset())))


def _named_tables(node: Any, hidden: frozenset[str]) -> Iterator[str]:
    """A name that a WITH clause defines hides a dataset's, but only after its own definition."""
    if isinstance(node, list):
        for child in node:
            yield from _named_tables(child, hidden)
    elif isinstance(node, dict):
        if node.get("type") == "RECURSIVE_CTE_NODE":
            hidden |= {node["cte_name"].lower()}
        for definition in node.get("cte_map", {}).get("map", []):
            yield from _named_tables(definition["value"], hidden)
            hidden |= {definition["key"].lower()}
        if node.get("type") == "BASE_TABLE" and node["table_name"].lower() not in hidden:
            yield node["table_name"].lower()
        yield from _named_tables([child for key, child in node.items() if key != "cte_map"], hidden)
