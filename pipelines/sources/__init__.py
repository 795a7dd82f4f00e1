"""The registry of sources, by the name that `source = …` takes."""

from fusion.registry import Registry
from pipelines.sources.cinemagoer import CinemagoerSource
from pipelines.sources.folder import FolderSource
from pipelines.sources.gate import GateSource
from pipelines.sources.imdb import ImdbSource
from pipelines.sources.mmimdb import ArchiveSource, MmImdbSource
from pipelines.sources.mmimdb_fresh import FreshSource
from pipelines.sources.movielens import MovieLensSource
from pipelines.sources.omdb import OmdbSource
from pipelines.sources.posters import PostersSource
from pipelines.sources.received import AssetSource
from pipelines.sources.source import Source
from pipelines.sources.sql import SqlSource
from pipelines.sources.table import InteractionsSource, TableSource
from pipelines.sources.wikidata import WikidataSource
from pipelines.sources.wikipedia import WikipediaSource

_ALL: dict[str, type[Source]] = {
    "table": TableSource,
    "interactions": InteractionsSource,
    "folder": FolderSource,
    "asset": AssetSource,
    "sql": SqlSource,
    "movielens": MovieLensSource,
    "imdb": ImdbSource,
    "cinemagoer": CinemagoerSource,
    "wikidata": WikidataSource,
    "wikipedia": WikipediaSource,
    "omdb": OmdbSource,
    "posters": PostersSource,
    "mmimdb-archive": ArchiveSource,
    "mmimdb": MmImdbSource,
    "mmimdb-fresh": FreshSource,
    "synthetic-gate": GateSource,
}
SOURCES = Registry("sources", Source, _ALL)

__all__ = ["SOURCES", "Source"]
