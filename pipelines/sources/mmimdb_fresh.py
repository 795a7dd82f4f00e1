"""Source `mmimdb-fresh`: a successor to MM-IMDb, put together from what today's sources gave."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pipelines.films import genres, schema
from pipelines.media.files import local_path
from pipelines.sources.columns import find
from pipelines.sources.lookup import Lookup
from pipelines.sources.mmimdb import read_split
from pipelines.sources.omdb import KEY_VARIABLE
from pipelines.sources.reading import Reading, numbered
from pipelines.sources.source import Names, Splitting
from store import ReelfuseError

# The settings that name a dataset, each with a column that tells the right kind of dataset.
PARTS = {"imdb": "cast", "wikidata": "item", "wikipedia": "plot", "omdb": "plot", "posters": "poster"}
PLOTS = {"wikipedia": "wikipedia", "imdb": "omdb"}
# Our column, and IMDbPY's key for it.
PEOPLE = {"directors": "director", "writers": "writer", "cast": "cast"}


class FreshSource(Lookup):
    films: str = "movielens"
    imdb: str = "imdb"
    wikidata: str = "wikidata"
    wikipedia: str = "wikipedia"
    omdb: str = "omdb"
    posters: str = "posters"
    plot: Literal["wikipedia", "imdb"] = "wikipedia"
    published_split: str | None = None
    labels: Names = ["genres"]

    @property
    def description(self) -> str:
        return "a successor to MM-IMDb"

    @property
    def upstream(self) -> list[str]:
        return list(dict.fromkeys([self.films, *(getattr(self, part) for part in PARTS)]))

    @property
    def splitting(self) -> Splitting:
        return "completed"

    def files(self, folder: Path) -> list[Path]:
        return [local_path(folder, self.published_split)] if self.published_split else []

    def read(self, reading: Reading) -> str:
        for part, column in PARTS.items():
            find(column, reading.writer.manifest.datasets[getattr(self, part)].columns, part)
        films = self.rows_by_film(reading)
        splits = {
            k: v
            for file in self.existing_files(reading.folder)
            for k, v in read_split(file.read_bytes()).items()
        }
        ids = reading.table(({"id": film} for film in films), {"id": "VARCHAR"})
        joins = " ".join(
            f"LEFT JOIN {reading.dataset(getattr(self, part))} AS {part} USING (id)" for part in PARTS
        )
        joined = reading.kept(
            f"SELECT id, {', '.join(PARTS)} FROM {ids} {joins} WHERE posters.poster NOT NULL ORDER BY id"
        )
        [(kept, plots)] = reading.db.sql(
            f"SELECT count(*), count({PLOTS[self.plot]}.plot) FROM {joined}"
        ).fetchall()
        if not kept:
            raise ReelfuseError(f"None of the {len(films):,} films has a poster.")
        if not plots:
            advice = f" Those come through OMDb, which needs {KEY_VARIABLE}." if self.plot == "imdb" else ""
            raise ReelfuseError(f"No film has a plot from {self.plot}.{advice}")
        if kept < len(films):
            reading.dropped = f"{len(films) - kept:,} films without a poster"

        def rows() -> Iterator[dict[str, Any]]:
            for row in reading.rows(f"FROM {joined}"):
                film = row["id"]
                record = self._record({"movielens": films[film], **{part: row[part] or {} for part in PARTS}})
                yield schema.row_of(film, splits.get(film), record, row["posters"])

        return numbered(reading.table(rows(), schema.COLUMNS))

    def _record(self, parts: dict[str, dict[str, Any]]) -> dict[str, Any]:
        """A record in IMDbPY's shape, with where each field came from and when."""
        imdb, sources = parts["imdb"], {}

        def taken(field: str, part: str, column: str | None = None) -> Any:
            if value := parts[part].get(column or field):
                sources[field] = [origin(part)]
            return value or None

        def origin(part: str) -> dict[str, str | None]:
            day = parts[part].get("fetched")
            return {"source": parts[part].get("source") or part, "date": day and str(day)}

        others = {
            part: listed
            for part in ("movielens", "wikidata")
            if isinstance(listed := parts[part].get("genres"), list)
        }
        names, givers = genres.completed(imdb.get("genres") or [], others)
        sources["genres"] = [*map(origin, givers)]
        taken("poster", "posters")
        record = {
            "title": taken("title", "imdb") or taken("title", "movielens"),
            "year": taken("year", "imdb"),
            "runtimes": [str(minutes) for minutes in filter(None, [taken("runtime", "imdb")])],
            "rating": taken("rating", "imdb"),
            "votes": imdb.get("votes"),
            "genres": names,
            **{
                key: [{"name": name} for name in taken(column, "imdb") or []]
                for column, key in PEOPLE.items()
            },
            "plot": [*filter(None, [taken("plot", PLOTS[self.plot])])],
        }
        ours = {f"plot_{name}": taken(f"plot_{name}", part, "plot") for name, part in PLOTS.items()}
        links = {
            "wikidata_item": parts["wikidata"].get("item"),
            "wikipedia_article": parts["wikipedia"].get("article"),
        }
        return record | {schema.OURS: {**ours, **links, "sources": sources}}
