"""Errors that are the user's to fix."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

VERIFY = "`reelfuse verify` finds damaged files, and `reelfuse run` then makes them again."


class ReelfuseError(Exception):
    """Says what was wrong, where, and what to do. Shown without a traceback."""


class Stale(ReelfuseError):
    def __str__(self) -> str:
        return f"'{self.args[0]}' is not up to date. Run `reelfuse run {self.args[0]}`."


def choices(wrong: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the likely intent, and what is allowed."""
    names = list(valid)
    if not names:
        return "There are none."
    guess = "".join(f"Did you mean '{name}'? " for name in get_close_matches(wrong, names, n=1))
    return f"{guess}Choose from: {', '.join(names)}."


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the imports of what an extra installs."""
    try:
        yield
    except ImportError as error:
        raise ReelfuseError(f"{error}. Install it with: pip install 'reelfuse[{extra}]'") from None


def explained(error: Exception) -> str:
    """DuckDB's message, without the later paragraphs, which quote SQL that the user did not write."""
    return str(error).partition("\n\n")[0]
