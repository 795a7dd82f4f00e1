"""Datasets, embeddings and scores as Parquet files, read through DuckDB."""

from store.errors import ReelfuseError
from store.reader import Store, open

__all__ = ["ReelfuseError", "Store", "open"]
