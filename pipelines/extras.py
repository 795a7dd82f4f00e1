"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from store import ReelfuseError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the imports of what an extra installs."""
    try:
        yield
    except ImportError as error:
        raise ReelfuseError(f"{error}. Install it with: pip install 'reelfuse[{extra}]'") from None
