"""Matching a dataset's keys, which are text, with those of another table or file."""

from collections.abc import Callable, Sequence
from typing import Any


def spelling_of(theirs: Sequence[Any]) -> Callable[[str], str]:
    """How they would write one of our keys. Where they hold whole numbers, '0114709' is their 114709."""
    if len(theirs) and isinstance(theirs[0], int):
        return lambda key: (key.lstrip("0") or "0") if key.isdecimal() else key
    return str
