"""Source `cinemagoer`: the columns of `imdb`, from a database that IMDbPY's successor has built."""

import os
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tqdm import tqdm

from pipelines.media.files import local_path
from pipelines.sources import imdb
from pipelines.sources.lookup import Lookup
from pipelines.sources.reading import Reading, numbered
from store import ReelfuseError
from store.errors import needing

URI_VARIABLE = "CINEMAGOER_URI"


class CinemagoerSource(Lookup):
    terms = imdb.TERMS

    path: str | None = None
    """An SQLite file. Another database's address may hold a password, so it comes from the environment."""

    @property
    def description(self) -> str:
        return "a cinemagoer database"

    def files(self, folder: Path) -> list[Path]:
        return [local_path(folder, self.path)] if self.path else []

    def read(self, reading: Reading) -> str:
        from pipelines.web.transfers import day_of

        with needing("imdb"):
            from imdb import Cinemagoer

        files, films = self.existing_files(reading.folder), sorted(self.rows_by_film(reading))
        if not (uri := f"sqlite:///{quote(str(files[0]))}" if files else os.environ.get(URI_VARIABLE)):
            raise ReelfuseError(
                f"Name an SQLite file as `path`, or put the database's address in {URI_VARIABLE}."
            )
        day = day_of(files[0]) if files else date.today()
        try:
            database = Cinemagoer("s3", uri)
            shown = tqdm(films, reading.name, unit=" films", leave=False, disable=None)
            # `get_movie` would log a failure and go on, and so pass it off as a film with no facts.
            rows = [_row(film, database.get_movie_main(film)["data"], day) for film in shown]
        except Exception as error:  # Each driver has its own, and their texts may repeat the address.
            failure = type(error).__name__
        else:
            return numbered(reading.table(rows, imdb.COLUMNS))
        raise ReelfuseError(f"It could not be read ({failure}). Build it with cinemagoer's s32cinemagoer.py.")


def _row(film: str, data: dict[str, Any], day: date) -> dict[str, Any]:
    def names(role: str) -> list[str] | None:
        people = {person.personID: person.get("name") for person in data.get(role, [])}
        return [name for name in people.values() if name] or None

    return {
        "id": film,
        "title": data.get("title"),
        "year": data.get("year", "").partition("-")[0] or None,
        "runtime": next(iter(data.get("runtimes", [])), None),
        "rating": data.get("rating") and round(data["rating"], 1),
        "votes": data.get("votes"),
        "genres": [genre.title().replace("-Tv", "-TV") for genre in data.get("genres", []) if genre] or None,
        "directors": names("director"),
        "writers": names("writer"),
        "cast": names("cast"),
        "fetched": day,
    }
