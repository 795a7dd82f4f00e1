"""S3-compatible storage. The endpoint and the credentials come from the usual AWS_ variables."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from store.errors import ReelfuseError, needing

SCHEME = "s3://"


def is_object(path: object) -> bool:
    return isinstance(path, str) and path[: len(SCHEME)].lower() == SCHEME


@contextmanager
def reaching(url: str) -> Iterator[tuple[Any, str]]:
    """The bucket's client, and the key in it. A key is taken as it is written, with no escapes."""
    bucket, _, key = url[len(SCHEME) :].partition("/")
    client = _client(bucket)
    from obstore.exceptions import BaseError

    try:
        yield client, key.strip("/")
    except BaseError as error:
        raise ReelfuseError(f"Could not use {url}: {str(error).partition(chr(10))[0][:400]}") from None


def download(client: Any, key: str, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(client.get(key).stream())


@cache
def _client(bucket: str) -> Any:
    with needing("s3"):
        from obstore.store import S3Store
    return S3Store(bucket)
