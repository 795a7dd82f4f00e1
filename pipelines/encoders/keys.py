"""Matching a dataset's keys, which are text, with those of another table or file."""

from collections.abc import Callable, Sequence
from typing import Any


def plain(key: Any) -> int | str:
    """Bytes become text, and the floats that pandas makes of whole numbers become those again."""
    if isinstance(key, int) or (isinstance(key, float) and key.is_integer()):
        return int(key)
    return (key.decode() if isinstance(key, bytes) else str(key)).strip()


def spelling_of(theirs: Sequence[Any]) -> Callable[[str], str]:
    """How they would write one of our keys. Where they hold whole numbers, '0114709' is their 114709."""
    if len(theirs) and isinstance(plain(theirs[0]), int):
        return lambda key: (key.lstrip("0") or "0") if key.isdecimal() else key
    return str
