"""Source `posters`: for each film, the first of its candidate URLs that gives a sound picture."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from pipelines.media import MAX_BYTES, BadInput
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


class PostersSource(Crawl):
    service = "the poster hosts"
    keeps_media = True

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

    def holds(self, reading: Reading, value: Any) -> bool:
        return not value or (reading.folder / value["poster"]).exists()

    def read(self, reading: Reading) -> str:
        found: dict[str, dict[str, Any]] = {}
        ask = partial(_ask, reading.writer.root)
        for name in self.candidates:
            find("poster_url", reading.writer.manifest.datasets[name].columns, "candidates")
            urls = {}
            for row in reading.rows(f"SELECT id, poster_url FROM {reading.dataset(name)}"):
                if "poster" not in found.setdefault(row["id"], {}) and row["poster_url"]:
                    urls[row["id"]] = row["poster_url"]
            answers = self.answers(reading, "", list(urls.values()), ask, reading.allow_private_urls)
            found |= {
                film: {**one, "source": name}
                for film, one in zip(urls, answers, strict=True)
                if "poster" in one
            }
        return numbered(reading.table(({"id": film, **found[film]} for film in sorted(found)), COLUMNS))


def _ask(root: Path, client: "Client", urls: Sequence[str]) -> dict[str, Any]:
    return {url: client.ask(url, partial(_kept, root), (200, 404, 410)) for url in urls}


def _kept(root: Path, response: "Response") -> dict[str, Any] | None:
    from pipelines.media import library
    from pipelines.web.client import body

    try:
        poster = library.keep_if_sound(root, body(response, MAX_BYTES)) if response.ok else None
    except BadInput:  # Such as a maintenance page, which must not be remembered as "no poster".
        raise TryAgain("a reply that is not a whole picture") from None
    return poster._asdict() if poster else None
