"""Source `posters`: for each film, the first of its candidate URLs that gives a sound picture."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from pipelines.media import BadInput
from pipelines.media.files import MAX_BYTES
from pipelines.sources.columns import find
from pipelines.sources.lookup import Crawl
from pipelines.sources.reading import Reading, numbered
from pipelines.sources.source import Names, Splitting
from pipelines.web.errors import TryAgain

if TYPE_CHECKING:
    from requests import Response

    from pipelines.web.client import Client

COLUMNS = {
    **dict.fromkeys(["id", "poster", "source"], "VARCHAR"),
    **dict.fromkeys(["width", "height"], "BIGINT"),
    "fetched": "DATE",
}
NOT_A_PICTURE = "not a whole picture"


class PostersSource(Crawl):
    service = "the poster hosts"

    candidates: Names = Field(["omdb", "wikipedia"], min_length=1)
    """Datasets with a `poster_url`, the preferred first."""
    connections: int = Field(2, ge=1, le=64)

    @property
    def description(self) -> str:
        return f"the posters that {' or '.join(self.candidates)} point to"

    @property
    def upstream(self) -> list[str]:
        return self.candidates

    @property
    def splitting(self) -> Splitting:
        return "none"

    def read(self, reading: Reading) -> str:
        found: dict[str, dict[str, Any]] = {}
        with self.client(reading.allow_private_urls) as client:
            for name in self.candidates:
                find("poster_url", reading.writer.manifest.datasets[name].columns, "candidates")
                urls = {}
                for row in reading.rows(f"SELECT id, poster_url FROM {reading.dataset(name)}"):
                    if "poster" not in found.setdefault(row["id"], {}) and row["poster_url"]:
                        urls[row["id"]] = row["poster_url"]
                answers = self.answers(
                    reading, "", list(urls.values()), partial(_ask, client, reading.writer.root)
                )
                found |= {
                    film: {**one, "source": name}
                    for film, one in zip(urls, answers, strict=True)
                    if "poster" in one
                }
        return numbered(reading.table(({"id": film, **found[film]} for film in sorted(found)), COLUMNS))


def _ask(client: "Client", root: Path, urls: Sequence[str]) -> dict[str, Any]:
    [url] = urls
    try:
        return {url: client.ask(url, partial(_kept, root), (200, 404, 410))}
    except TryAgain as error:
        if str(error) == NOT_A_PICTURE:  # At every attempt, so it is what the host has.
            return {}
        raise


def _kept(root: Path, response: "Response") -> dict[str, Any] | None:
    from pipelines.media import library
    from pipelines.web.client import body

    try:
        return library.keep_if_sound(root, body(response, MAX_BYTES))._asdict() if response.ok else None
    except BadInput:
        raise TryAgain(NOT_A_PICTURE) from None
