"""The contracts of sources that look up another dataset's films, in files or at a service."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, NonNegativeInt, PositiveFloat

from pipelines.films.schema import imdb_id
from pipelines.sources.columns import find
from pipelines.sources.reading import Reading
from pipelines.sources.source import Since, Source, Splitting
from store import ReelfuseError
from store.hashing import hash_values

if TYPE_CHECKING:
    from pipelines.web.client import Client

    Ask = Callable[[Client, Sequence[str]], Mapping[str, Any]]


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
    since: Since = None
    allow_missing: NonNegativeInt = 0

    @property
    def description(self) -> str:
        return f"{self.service}'s answers"

    def holds(self, reading: Reading, value: Any) -> bool:
        """Whether a kept answer is still of use."""
        return True

    def answers(
        self,
        reading: Reading,
        address: str,
        keys: Sequence[str],
        ask: "Ask | None",
        allow_private: bool = True,
    ) -> Iterator[dict[str, Any]]:
        """Fetch what is missing, then give each key's fields with the day that they were `fetched`.

        An address in the project file is the user's own choice, so only other ones need guarding.
        """
        from pipelines.web.client import Client
        from pipelines.web.crawl import Answers

        service = f"{self.service} {hash_values(address)[:8]}"
        known = Answers(reading.writer.root, service, self.since, partial(self.holds, reading))
        with Client(self.per_minute, allow_private, self.contact) as client:
            shortfall = ask and known.crawl(
                keys, partial(ask, client), reading.name, self.batch, self.connections, client.interrupt
            )
        if shortfall:
            missing = len(known.missing(keys))
            reading.waiting = f"{missing:,} of {len(set(keys)):,} are still to be fetched ({shortfall.cause})"
            # A film that lacks an answer would pass for one that has no plot or poster.
            if missing > self.allow_missing and not shortfall.paused:
                raise ReelfuseError(
                    f"{reading.waiting}. Run again: the rest are kept. "
                    f"To go on without them for now, set allow_missing = {missing}."
                )
        return ({**(one.value or {}), "fetched": one.day} if one else {} for one in known.lookup(keys))
