"""The one schema of both MM-IMDb recipes. Every column is read off a film's IMDbPY-shaped record."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pipelines.films.genres import GENRES
from store import ReelfuseError
from store.manifest import Manifest

COLUMNS = {
    "id": "VARCHAR",
    "split": "VARCHAR",
    "title": "VARCHAR",
    "year": "BIGINT",
    "runtime": "BIGINT",
    "rating": "DOUBLE",
    "genres": "VARCHAR[]",
    "directors": "VARCHAR[]",
    "writers": "VARCHAR[]",
    "cast": "VARCHAR[]",
    "plot": "VARCHAR",
    "plot_imdb": "VARCHAR",
    "plot_wikipedia": "VARCHAR",
    "poster": "VARCHAR",
    "poster_width": "BIGINT",
    "poster_height": "BIGINT",
    "sources": "VARCHAR",
    "metadata": "VARCHAR",
}
OURS = "reelfuse"
"""The key of a record under which a crawled film keeps what IMDbPY had no key for."""

# The archive does not say when it was crawled. Its paper is of this year.
_PUBLISHED = {"source": "mmimdb", "date": "2017"}


def imdb_id(value: object) -> str | None:
    """114709, "0114709" and "tt0114709" are one film. The result has seven digits or more."""
    match = re.fullmatch(r"(?:tt)?0*([1-9]\d{0,9})(?:\.0)?", str(value).strip(), re.IGNORECASE)
    return match[1].zfill(7) if match else None


def require_films(manifest: Manifest, name: str, purpose: str) -> None:
    for column in COLUMNS:
        if name not in manifest.datasets or column not in manifest.datasets[name].columns:
            raise ReelfuseError(
                f"{purpose} is for a dataset in MM-IMDb's schema, and '{name}' has no {column}."
            )


def row_of(film: str, split: str | None, record: dict[str, Any], poster: Mapping[str, Any]) -> dict[str, Any]:
    """A record's keys vary, so one that is absent or oddly shaped gives null. `metadata` has them all."""
    plot = max(_texts(record.get("plot")), key=len, default=None)
    ours = record[OURS] if isinstance(record.get(OURS), dict) else {"plot_imdb": plot}
    row = {
        "title": next(iter(_texts(record.get("title"))), None),
        "year": _number(record.get("year"), int),
        "runtime": _number(record.get("runtimes"), int),
        "rating": _number(record.get("rating"), float),
        "genres": [genre for genre in _texts(record.get("genres")) if genre in GENRES],
        "directors": _texts(record.get("director")),
        "writers": _texts(record.get("writer")),
        "cast": _texts(record.get("cast")),
        "plot": plot,
        **{name: next(iter(_texts(ours.get(name))), None) for name in ("plot_imdb", "plot_wikipedia")},
    }
    sources = ours.get("sources") or {name: [_PUBLISHED] for name in [*filter(row.get, row), "poster"]}
    picture = {"poster": poster["poster"], "poster_width": poster["width"], "poster_height": poster["height"]}
    return {
        "id": film,
        "split": split,
        **row,
        **picture,
        "sources": _json(sources),
        "metadata": _json(record),
    }


def _json(value: object) -> str:
    # A lone surrogate has no UTF-8, and goes back to being the escape that it came from.
    return _encodable(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _texts(value: object) -> list[str]:
    """A text, a list of texts, or a list of people."""
    items = [
        one.get("name") if isinstance(one, dict) else one
        for one in (value if isinstance(value, list) else [value])
    ]
    return [_encodable(one) for one in items if isinstance(one, str) and one.strip()]


def _number(value: object, kind: type[int] | type[float]) -> float | None:
    """The first number in it: a runtime may be ["USA:81", "77"]."""
    match = None if isinstance(value, dict) else re.search(r"\d{1,9}(\.\d+)?", str(value))
    return kind(float(match[0])) if match else None
