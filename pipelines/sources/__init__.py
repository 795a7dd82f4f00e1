"""The registry of sources, by the name that `source = …` takes."""

from pipelines.sources.source import Source
from pipelines.sources.sql import SqlSource
from pipelines.sources.table import TableSource

SOURCES: dict[str, type[Source]] = {"table": TableSource, "sql": SqlSource}

__all__ = ["SOURCES", "Source"]
