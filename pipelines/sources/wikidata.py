"""Source `wikidata`: each film's item, English Wikipedia article and genres, by its IMDb id."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from pydantic import PositiveFloat

from pipelines.sources.lookup import Crawl, Lookup
from pipelines.sources.reading import Reading, numbered
from pipelines.web.errors import TryAgain

if TYPE_CHECKING:
    from requests import Response

    from pipelines.web.client import Client

COLUMNS = {"id": "VARCHAR", "item": "VARCHAR", "article": "VARCHAR", "genres": "VARCHAR[]", "fetched": "DATE"}
# Plain SPARQL 1.1 with its own prefixes, so that it will also run on the query service's successor.
QUERY = """\
PREFIX wdt: <http://www.wikidata.org/prop/direct/>
PREFIX schema: <http://schema.org/>
PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
SELECT ?imdb ?item ?article ?genre WHERE {
  VALUES ?imdb { %s }
  ?item wdt:P345 ?imdb .
  OPTIONAL { ?article schema:about ?item ; schema:isPartOf <https://en.wikipedia.org/> }
  OPTIONAL { ?item wdt:P136 ?kind . ?kind rdfs:label ?genre . FILTER(LANG(?genre) = "en") }
}"""


class WikidataSource(Lookup, Crawl):
    terms = "Wikidata, in the public domain (CC0)."
    service = "Wikidata"
    batch = 100

    url: str = "https://query.wikidata.org/sparql"
    per_minute: PositiveFloat = 30

    def read(self, reading: Reading) -> str:
        films = sorted(self.rows_by_film(reading))
        answers = self.answers(reading, self.url, films, self._ask)
        return numbered(
            reading.table(({"id": film, **one} for film, one in zip(films, answers, strict=True)), COLUMNS)
        )

    def _ask(self, client: "Client", films: Sequence[str]) -> dict[str, Any]:
        query = QUERY % " ".join(f'"tt{film}"' for film in films)
        return client.ask(
            self.url, _films, data={"query": query}, headers={"Accept": "application/sparql-results+json"}
        )


def _films(response: "Response") -> dict[str, Any]:
    from pipelines.web.client import body

    reply = json.loads(body(response))
    try:
        rows = [{name: cell["value"] for name, cell in row.items()} for row in reply["results"]["bindings"]]
        # Several items may claim one IMDb id. The oldest that has an article is taken.
        rows.sort(key=lambda row: ("article" not in row, len(row["item"]), row["item"], row.get("genre", "")))
    except (KeyError, TypeError, AttributeError):
        raise TryAgain("a reply that is not a SPARQL result") from None
    films: dict[str, Any] = {}
    for row in rows:
        item = row["item"].rpartition("/")[2]
        article = unquote(row.get("article", "").partition("/wiki/")[2]).replace("_", " ") or None
        film = films.setdefault(
            row["imdb"].removeprefix("tt"), {"item": item, "article": article, "genres": []}
        )
        if film["item"] == item and "genre" in row and row["genre"] not in film["genres"]:
            film["genres"].append(row["genre"])
    return films
