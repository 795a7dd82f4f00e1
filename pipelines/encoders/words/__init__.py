"""What a word is, and files of word vectors."""

import unicodedata
from collections.abc import Callable
from functools import cache

from pipelines.media import BadInput

NO_KNOWN_WORD = BadInput("no word is in the model's vocabulary")


def words_of(text: str) -> list[str]:
    """Runs of letters, digits and underscores, in any script."""
    return _finder()(unicodedata.normalize("NFC", text))


@cache
def _finder() -> Callable[[str], list[str]]:
    import regex  # Python's own `\w` would split a Hindi word at each vowel sign.

    return regex.compile(r"\w+").findall
