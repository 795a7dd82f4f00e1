"""Source `omdb`: IMDb's own plots and posters, if there is a key. Without one, every film's are null."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pipelines.sources.lookup import Crawl, Lookup
from pipelines.sources.reading import Reading, numbered
from pipelines.web.errors import QuotaSpent, TryAgain
from store import ReelfuseError

if TYPE_CHECKING:
    from requests import Response

    from pipelines.web.client import Client

KEY_VARIABLE = "OMDB_API_KEY"
COLUMNS = {**dict.fromkeys(["id", "plot", "poster_url"], "VARCHAR"), "fetched": "DATE"}
NO_SUCH_FILM = ("incorrect imdb id", "not found", "error getting data")


class OmdbSource(Lookup, Crawl):
    terms = "OMDb, CC BY-NC 4.0. The plots are IMDb's and the posters are their studios'."
    service = "OMDb"

    url: str = "https://www.omdbapi.com/"

    def environment(self) -> dict[str, str]:
        return {f"whether {KEY_VARIABLE} is set": str(bool(_key()))}

    def read(self, reading: Reading) -> str:
        films = sorted(self.rows_by_film(reading))
        answers = self.answers(reading, self.url, films, self._ask if _key() else None)
        return numbered(
            reading.table(({"id": film, **one} for film, one in zip(films, answers, strict=True)), COLUMNS)
        )

    def _ask(self, client: "Client", films: Sequence[str]) -> dict[str, Any]:
        [film] = films
        return {
            film: client.ask(
                self.url, _fields, (200, 401), params={"i": f"tt{film}", "plot": "full", "apikey": _key()}
            )
        }


def _key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def _fields(response: "Response") -> dict[str, Any] | None:
    import json_repair

    from pipelines.web.client import body

    # Some replies have stray quotes or backslashes for good. One that was cut short has lost its "Response".
    reply = json_repair.loads((content := body(response)).decode(errors="replace"))
    outcome = reply.get("Response") if isinstance(reply, dict) and content.rstrip().endswith(b"}") else None
    if not isinstance(reply, dict) or outcome not in ("True", "False"):
        raise TryAgain("a reply that is not OMDb's JSON")
    if outcome == "True":
        fields = {"plot": reply.get("Plot"), "poster_url": reply.get("Poster")}
        return {
            name: value
            for name, value in fields.items()
            if isinstance(value, str) and value not in ("N/A", "")
        }
    error = str(reply.get("Error")).lower()
    if "limit" in error:
        raise QuotaSpent("today's quota is spent; a later run goes on from here")
    if "key" in error:
        raise ReelfuseError(f"OMDb does not accept the key in {KEY_VARIABLE}. Correct it, or unset it.")
    if any(words in error for words in NO_SUCH_FILM):
        return None
    raise TryAgain("an error that OMDb does not document")
