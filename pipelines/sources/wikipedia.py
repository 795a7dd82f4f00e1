"""Source `wikipedia`: the plot section and the lead image of each film's article."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pipelines.sources.columns import find
from pipelines.sources.lookup import Crawl, Lookup
from pipelines.sources.reading import Reading, numbered
from pipelines.web.errors import Refused, TryAgain

if TYPE_CHECKING:
    from requests import Response

    from pipelines.web.client import Client

COLUMNS = {**dict.fromkeys(["id", "article", "plot", "poster_url"], "VARCHAR"), "fetched": "DATE"}
# The API gives one whole article to a request, so the picture comes with it rather than in batches.
PARAMETERS = {
    "action": "query",
    "format": "json",
    "formatversion": "2",
    "redirects": "1",
    "prop": "extracts|pageimages|pageprops",
    "explaintext": "1",
    "exsectionformat": "wiki",
    "piprop": "thumbnail",
    "pithumbsize": "960",
    "pilicense": "any",  # Posters are not free, and are left out otherwise.
    "ppprop": "disambiguation|wikibase_item",
}
MAX_PAGES = 10
PASSING_ERRORS = ("maxlag", "ratelimited", "readonly", "internal_api_error")
# The best first.
PLOT_HEADINGS = [
    r"plot( (summary|synopsis|outline|overview|details))?",
    "synopsis",
    "story(line)?",
    "premise",
    "summary",
]


class WikipediaSource(Lookup, Crawl):
    terms = (
        "Wikipedia's text is CC BY-SA 4.0: credit each film's article and share alike. "
        "Its posters are their studios', shown there as fair use, and may not be passed on."
    )
    service = "Wikipedia"

    films: str = "wikidata"
    column: str = "id"
    url: str = "https://en.wikipedia.org/w/api.php"

    def read(self, reading: Reading) -> str:
        for name in ("article", "item"):
            find(name, reading.writer.manifest.datasets[self.films].columns, "films")
        films = self.rows_by_film(reading)
        titles = [film["article"] for film in films.values() if film["article"]]
        answers = self.answers(reading, self.url, titles, self._ask)

        def rows() -> Iterator[dict[str, Any]]:
            for key, film in films.items():
                page = next(answers) if film["article"] else {}
                # A film's title may redirect to its novel or its series, whose plot is not the film's.
                same = page.get("item") in (None, film["item"])
                yield {
                    "id": key,
                    "article": film["article"],
                    **(page if same else {"fetched": page["fetched"]}),
                }

        return numbered(reading.table(rows(), COLUMNS))

    def _ask(self, client: "Client", titles: Sequence[str]) -> dict[str, Any]:
        [title] = titles
        page: dict[str, Any] = {}
        onward: dict[str, str] = {}
        for _ in range(MAX_PAGES):
            reply = client.ask(self.url, _checked, params={**PARAMETERS, "titles": title, **onward})
            if any("tofragment" in redirect for redirect in reply["query"].get("redirects", [])):
                return {}
            pages = reply["query"].get("pages", [])
            for part in pages.values() if isinstance(pages, dict) else pages:
                page |= part
            if not (onward := reply.get("continue", {})):
                return {title: _fields(page)}
        raise Refused(f"more than {MAX_PAGES} pages of replies for one article")


def _checked(response: "Response") -> dict[str, Any]:
    """The API reports its errors under status 200."""
    from pipelines.web.client import body

    reply = json.loads(body(response))
    if not isinstance(reply, dict) or not {"query", "error", "errors"} & reply.keys():
        raise TryAgain("a reply that is not the MediaWiki API's")
    for error in reply.get("errors") or filter(None, [reply.get("error")]):
        code = str(error.get("code") if isinstance(error, dict) else error)
        raise (TryAgain if code.startswith(PASSING_ERRORS) else Refused)(f"the API's error {code}")
    return reply


def _fields(page: dict[str, Any]) -> dict[str, Any] | None:
    properties = page.get("pageprops", {})
    if "missing" in page or "invalid" in page or "disambiguation" in properties:
        return None
    if "extract" not in page:
        raise TryAgain("a reply without the article's text")
    return {
        "item": properties.get("wikibase_item"),
        "plot": plot_section(page["extract"]),
        "poster_url": page.get("thumbnail", {}).get("source"),
    }


def plot_section(extract: str) -> str | None:
    """With its subsections, less their headings. Never the opening, which states the genre."""
    _, *parts = re.split(r"^==(?!=)\s*(.+?)\s*==\s*$", extract, flags=re.MULTILINE)
    sections = list(zip(parts[::2], parts[1::2], strict=True))
    for wanted in PLOT_HEADINGS:
        for heading, text in sections:
            lines = [
                line.strip() for line in text.splitlines() if line.strip() and not line.startswith("===")
            ]
            if lines and re.fullmatch(wanted, heading, re.IGNORECASE):
                return "\n".join(lines)
    return None
