"""MM-IMDb's 23 genres, and what other sources call them."""

import re
from collections.abc import Iterable

# Each genre, with the words that mean it in a Wikidata label or in MovieLens.
_WORDS = {
    "Action": r"(?<!live[- ])action",
    "Adventure": "adventure|swashbuckler",
    "Animation": "animation|animated|anime",
    "Biography": "biography|(auto)?biographical|biopic",
    "Comedy": "(tragi)?comedy|parody",
    "Crime": "crime|gangster|heist",
    "Documentary": "documentary",
    "Drama": "(melo)?drama",
    "Family": "family(?! drama| saga)|children",
    "Fantasy": "fantasy",
    "Film-Noir": "film[- ]noir",
    "History": "(?<!alternate )(?<!natural )history|historical",
    "Horror": "horror|slasher",
    "Music": "music|concert|rockumentary",
    "Musical": "musical",
    "Mystery": "mystery|whodunit",
    "Romance": "romance|romantic",
    "Sci-Fi": "sci-fi|science[- ]fiction",
    "Short": "short(?! stor)",
    "Sport": "sports?|boxing|baseball|basketball|football",
    "Thriller": "thriller",
    "War": "(?<!cold )(?<!post-)war",
    "Western": "western",
}
GENRES = list(_WORDS)
IMDB_CAP = 3


def recognized(names: Iterable[str]) -> list[str]:
    """The genres that these names mean: "romantic comedy" is two, and "IMAX" is none."""
    text = "\n".join(names).lower()
    return [genre for genre, words in _WORDS.items() if re.search(rf"\b({words})\b", text)]


def completed(imdb: list[str], others: dict[str, list[str]]) -> tuple[list[str], list[str]]:
    """A film's genres, and the sources that gave any.

    IMDb's bulk files stop at three, so a shorter list is whole, and only a full or empty one is added to.
    """
    genres, sources = list(imdb), ["imdb"] * bool(imdb)
    if not 0 < len(imdb) < IMDB_CAP:
        for source, names in others.items():
            if added := [genre for genre in recognized(names) if genre not in genres]:
                genres += added
                sources.append(source)
    return genres, sources
