"""Source `imdb`: films' facts and credits from IMDb's bulk files, which DuckDB streams."""

from pathlib import Path

from pipelines.media.files import local_path
from pipelines.sources.lookup import Lookup
from pipelines.sources.reading import Reading, numbered
from pipelines.sources.source import Since
from store import ReelfuseError
from store.quoting import file_literal

TERMS = "IMDb's non-commercial datasets. For personal and non-commercial use, and not to be passed on."
FILES = ["title.basics", "title.ratings", "title.crew", "title.principals", "name.basics"]
COLUMNS = {
    "id": "VARCHAR",
    "title": "VARCHAR",
    "year": "BIGINT",
    "runtime": "BIGINT",
    "rating": "DOUBLE",
    "votes": "BIGINT",
    **dict.fromkeys(["genres", "directors", "writers", "cast"], "VARCHAR[]"),
    "fetched": "DATE",
}
# Nothing is quoted: titles hold bare quotation marks.
DIALECT = r"delim = '\t', quote = '', escape = '', nullstr = '\N', comment = '', skip = 0, header = true"


class ImdbSource(Lookup):
    terms = TERMS

    path: str | None = None
    url: str = "https://datasets.imdbws.com"
    since: Since = None

    @property
    def description(self) -> str:
        return "IMDb's bulk files"

    def files(self, folder: Path) -> list[Path]:
        if not self.path:
            return []
        plain = [local_path(folder, self.path) / f"{name}.tsv" for name in FILES]
        return [file if file.is_file() else file.with_suffix(".tsv.gz") for file in plain]

    def read(self, reading: Reading) -> str:
        from pipelines.web import transfers

        films = reading.table(
            ({"id": film, "tconst": f"tt{film}"} for film in self.rows_by_film(reading)),
            {"id": "VARCHAR", "tconst": "VARCHAR"},
        )
        urls = [f"{self.url.rstrip('/')}/{name}.tsv.gz" for name in FILES]
        paths = self.existing_files(reading.folder) or [
            transfers.fetch(reading.writer.root, url, since=self.since) for url in urls
        ]
        *titles, names = (
            f"read_csv({file_literal(p)}, {DIALECT}, all_varchar = true, hive_partitioning = false)"
            for p in paths
        )
        # Each file is read once and cut down to our films, so no join ever holds one.
        basics, ratings, crew, principals = (
            reading.kept(f"FROM {file} SEMI JOIN {films} USING (tconst)") for file in titles
        )
        if not reading.db.sql(f"FROM {basics} LIMIT 1").fetchall():
            raise ReelfuseError(f"{paths[0].name} has none of the films in {self.films}.{self.column}.")

        def listed(role: str) -> str:
            people = f"string_split({role}, ',')"
            return (
                f"SELECT tconst, '{role}' AS role, unnest({people}) AS nconst, "
                f"generate_subscripts({people}, 1) AS place FROM {crew}"
            )

        credits = reading.kept(
            f"{listed('directors')} UNION ALL {listed('writers')} UNION ALL "
            f"SELECT tconst, 'cast', nconst, min(ordering::BIGINT) FROM {principals} "
            "WHERE category IN ('actor', 'actress', 'self') GROUP BY ALL"
        )
        people = reading.kept(f"SELECT nconst, primaryName FROM {names} SEMI JOIN {credits} USING (nconst)")
        roles = ", ".join(
            f"list(primaryName ORDER BY place) FILTER (role = '{role}') AS \"{role}\""
            for role in ("directors", "writers", "cast")
        )
        credited = f"SELECT tconst, {roles} FROM {credits} JOIN {people} USING (nconst) GROUP BY tconst"
        query = f"""
            SELECT id, primaryTitle AS title, try_cast(startYear AS BIGINT) AS year,
                try_cast(runtimeMinutes AS BIGINT) AS runtime, averageRating::DOUBLE AS rating,
                numVotes::BIGINT AS votes, string_split(genres, ',') AS genres, directors, writers, "cast",
                DATE '{transfers.day_of(paths[0])}' AS fetched
            FROM {films} LEFT JOIN {basics} USING (tconst) LEFT JOIN {ratings} USING (tconst)
            LEFT JOIN ({credited}) USING (tconst) ORDER BY id"""
        return numbered(reading.kept(query))
