"""Source `movielens`: one table of any release, from a download, a zip or a folder."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pipelines.media.files import local_path
from pipelines.sources.columns import find
from pipelines.sources.reading import ROW, Reading, numbered
from pipelines.sources.source import Since, Source, Splitting
from store import ReelfuseError
from store.quoting import file_literal, identifier, literals

Release = Literal["ml-100k", "ml-1m", "ml-10m", "ml-20m", "ml-25m", "ml-32m", "ml-latest", "ml-latest-small"]
Table = Literal["movies", "links", "ratings", "tags", "users"]

MAX_BYTES = 4 * 2**30
# Each table's file in ml-100k, and that file's separator. The others are TABLE.dat or TABLE.csv.
OLDEST = {"movies": ("u.item", "|"), "ratings": ("u.data", "\t"), "users": ("u.user", "|")}
FIELDS = {
    "movies": "movieId title genres",
    "links": "movieId imdbId tmdbId",
    "ratings": "userId movieId rating timestamp",
    "tags": "userId movieId tag timestamp",
    "users": "userId gender age occupation zip",
}
OLDEST_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror "
    "Musical Mystery Romance Sci-Fi Thriller War Western"
)
OCCUPATIONS_1M = (
    "other,academic/educator,artist,clerical/admin,college/grad student,customer service,doctor/health care,"
    "executive/managerial,farmer,homemaker,K-12 student,lawyer,programmer,retired,sales/marketing,scientist,"
    "self-employed,technician/engineer,tradesman/craftsman,unemployed,writer"
)
_WHEN = "make_timestamp(timestamp::BIGINT * 1000000) AS time"
_WHO = "userId AS user_id, movieId AS movie_id"
# A spreadsheet drops an IMDb id's leading zeros.
_LINKS = "printf('%07d', imdbId::BIGINT) AS imdb_id, tmdbId AS tmdb_id"
SELECTED = {
    "movies": "movieId AS id, title, "
    "[g FOR g IN string_split(genres, '|') IF g NOT IN ('(no genres listed)', 'unknown', '')] AS genres",
    "links": f"movieId AS id, {_LINKS}",
    "ratings": f"userId || ':' || movieId AS id, {_WHO}, rating::DOUBLE AS rating, {_WHEN}",
    "tags": f"row_number() OVER () AS id, {_WHO}, tag, {_WHEN}",
    "users": "userId AS id, gender, age::BIGINT AS age, "
    f"coalesce({literals(OCCUPATIONS_1M.split(','))}[try_cast(occupation AS INTEGER) + 1], occupation) "
    "AS occupation, zip",
}


class MovieLensSource(Source):
    terms = (
        "GroupLens's MovieLens (Harper and Konstan, 2015). For research, with credit; commercial use needs "
        "permission, and so does passing on most releases. See the release's README."
    )

    release: Release = "ml-20m"
    table: Table = "movies"
    path: str | None = None
    url: str = "https://files.grouplens.org/datasets/movielens"
    since: Since = None

    @property
    def description(self) -> str:
        return f"the {self.table} of {self.path or self.release}"

    @property
    def splitting(self) -> Splitting:
        return "given or drawn" if self.table in ("movies", "users") else "none"

    def files(self, folder: Path) -> list[Path]:
        return [local_path(folder, self.path)] if self.path else []

    def read(self, reading: Reading) -> str:
        from pipelines.web.transfers import day_of

        [origin] = self.existing_files(reading.folder) or [self._download(reading.writer.root)]
        if not (raw := _raw(reading, origin, self.table)):
            raise ReelfuseError(
                f"There is no {self.table} file in {origin.name}. Only ml-100k and ml-1m have users; "
                "tags begin with ml-10m, and links with ml-20m."
            )
        query = f"SELECT {SELECTED[self.table]} FROM {raw}"
        if self.table == "movies":
            if links := _raw(reading, origin, "links"):
                joined = (
                    f"{numbered(f'({query})')} LEFT JOIN (SELECT {SELECTED['links']} FROM {links}) USING (id)"
                )
                query = f"SELECT id, title, genres, imdb_id, tmdb_id FROM {joined} ORDER BY {ROW}"
            query = f"SELECT *, DATE '{day_of(origin)}' AS fetched FROM ({query})"
        return numbered(reading.kept(query))

    def _download(self, root: Path) -> Path:
        from pipelines.web import transfers
        from pipelines.web.client import Client
        from pipelines.web.errors import Refused, TryAgain

        url, md5 = f"{self.url.rstrip('/')}/{self.release}.zip", None
        if not transfers.is_stored(root, url, self.since):
            # If there is no checksum to be had, the zip's own still guard each file in it.
            with Client() as client, suppress(Refused, TryAgain):
                md5 = re.search(r"\b[0-9a-fA-F]{32}\b", client.content(f"{url}.md5", 2**20).decode("latin-1"))
        return transfers.fetch(root, url, md5[0] if md5 else None, self.since)


def _raw(reading: Reading, origin: Path, table: str) -> str | None:
    """A table expression with the table's `FIELDS` as text, if the release has it."""
    from pipelines.media.archives import unpacked
    from pipelines.sources import delimited

    oldest, separator = OLDEST.get(table, (f"{table}.csv", ""))
    found = {}
    with unpacked(origin, rf"({table}\.csv|{table}\.dat|{re.escape(oldest)})", MAX_BYTES) as files:
        for match, file in files:
            found[match.string] = copy = reading.writer.draft(Path(match[1]).suffix.lower())
            with copy.open("wb") as out:
                shutil.copyfileobj(file, out)
    if len(found) > 1:
        raise ReelfuseError(f"It holds several releases ({', '.join(sorted(found))}). Name one as `path`.")
    if not found:
        return None

    [copy], fields = found.values(), FIELDS[table].split()
    # ml-100k and ml-1m are Latin-1, and the later releases are UTF-8.
    utf8 = delimited.as_utf8(copy, None, reading.writer)
    if copy.suffix == ".csv":
        rows = delimited.read(reading.db, utf8, fields[:1], fields, reading.writer)
        header = reading.db.sql(f"FROM {rows}").columns
        return f"(SELECT {', '.join(identifier(find(name, header, 'table')) for name in fields)} FROM {rows})"
    text = f"{file_literal(utf8)}, hive_partitioning = false"
    lines = (
        f"read_csv({text}, columns = {{line: 'VARCHAR'}}, delim = chr(1), quote = '', auto_detect = false)"
    )
    values = {name: f"cells[{position}]" for position, name in enumerate(fields, 1)}
    if copy.suffix == ".dat":
        separator = "::"
        # A title or a tag may itself hold the separator, so the last field is counted from the end.
        if table in ("movies", "tags"):
            values |= {
                fields[-2]: f"array_to_string(cells[{len(fields) - 1}:-2], '::')",
                fields[-1]: "cells[-1]",
            }
    elif table == "movies":
        flagged = f"[genre FOR genre, i IN {literals(OLDEST_GENRES.split())} IF cells[5 + i] = '1']"
        values["genres"] = f"array_to_string({flagged}, '|')"
    elif table == "users":
        values["age"], values["gender"] = values["gender"], values["age"]
    columns = ", ".join(f"{value} AS {identifier(name)}" for name, value in values.items())
    cells = f"SELECT string_split(line, '{separator}') AS cells FROM {lines} WHERE line NOT NULL"
    return f"(SELECT {columns} FROM ({cells}))"
