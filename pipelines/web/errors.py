"""The ways in which a request fails. No message holds a URL's query, since a key may be in it."""

import re
from urllib.parse import urlsplit


class Refused(Exception):
    """The answer is final: asking again would give the same."""


class TryAgain(Exception):
    """The fault may pass."""


class NotNow(TryAgain):
    """The fault may pass, but not within this run."""


class QuotaSpent(NotNow):
    """Nothing is wrong, and the service will answer again another day."""


def public(url: str) -> str:
    """A URL without the parts that may hold a password or a token."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "a malformed URL"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def without_secrets(text: str) -> str:
    """A text with each URL in it made public."""
    return re.sub(r"[a-zA-Z][\w+]{1,20}://\S+", lambda url: public(url[0]), text) if "://" in text else text
