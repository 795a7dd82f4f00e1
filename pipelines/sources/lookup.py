"""The contracts of sources that look up another dataset's films, in files or at a service."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, NonNegativeInt, PositiveFloat

from pipelines.films.schema import imdb_id
from pipelines.sources.columns import find
from pipelines.sources.reading import Reading
from pipelines.sources.source import Source, Splitting
from store import ReelfuseError
from store.hashing import hash_values

if TYPE_CHECKING:
    from pipelines.web.client import Client
    from pipelines.web.crawl import Ask


class Lookup(Source):
    """Gives a row for each film, with its IMDb id as `id`, even if nothing is known of it."""

    films: str
    column: str = "imdb_id"

    @property
    def upstream(self) -> list[str]:
        return [self.films]

    @property
    def splitting(self) -> Splitting:
        return "none"

    def rows_by_film(self, reading: Reading) -> dict[str, dict[str, Any]]:
        column = find(self.column, reading.writer.manifest.datasets[self.films].columns, "column")
        found: dict[str, dict[str, Any]] = {}
        for row in reading.rows(f"FROM {reading.dataset(self.films)}"):
            if film := imdb_id(row[column]):
                found.setdefault(film, row)
            elif str(row[column] or "").strip():
                raise ReelfuseError(
                    f"Row '{row['id']}' of {self.films} has '{row[column]}' in {column}, not an IMDb id."
                )
        if not found:
            raise ReelfuseError(f"No row of {self.films} has an IMDb id in {column}.")
        return found


class Crawl(Source):
    """Asks a service about many keys, and keeps every answer."""

    service: ClassVar[str]
    batch: ClassVar[int] = 1

    per_minute: PositiveFloat = 200
    connections: int = Field(3, ge=1, le=64)
    contact: str = Field("", pattern=r"^[ -~]*$")
    since: date | None = None
    allow_missing: NonNegativeInt = 0

    @property
    def description(self) -> str:
        return f"{self.service}'s answers"

    def client(self, allow_private: bool = True) -> "Client":
        """An address in the project file is the user's own choice, so only other ones need guarding."""
        from pipelines.web.client import Client

        return Client(self.per_minute, allow_private, self.contact)

    def answers(
        self, reading: Reading, address: str, keys: Sequence[str], ask: "Ask | None"
    ) -> Iterator[dict[str, Any]]:
        """Fetch what is missing, then give each key's fields with the day that they were `fetched`."""
        from pipelines.web.crawl import Answers

        known = Answers(reading.writer.root, f"{self.service} {hash_values(address)[:8]}", self.since)
        if ask and (shortfall := known.crawl(keys, ask, reading.name, self.batch, self.connections)):
            missing = len(known.missing(keys))
            reading.waiting = f"{missing:,} of {len(set(keys)):,} are still to be fetched ({shortfall.cause})"
            # A film that lacks an answer would pass for one that has no plot or poster.
            if missing > self.allow_missing and not shortfall.paused:
                raise ReelfuseError(
                    f"{reading.waiting}. Run again: the rest are kept. "
                    f"To go on without them for now, set allow_missing = {missing}."
                )
        return ({**(one.value or {}), "fetched": one.day} if one else {} for one in known.lookup(keys))
