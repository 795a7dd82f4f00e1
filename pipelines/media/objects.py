"""Media in S3-compatible storage. An object is known by its ETag and size, and is read only to be encoded."""

from collections.abc import Sequence
from pathlib import Path

from pipelines.concurrency import map_ahead
from pipelines.media import BadInput
from pipelines.media.hashes import MISSING, changed, too_large
from store import buckets
from store.hashing import hash_values

REQUESTS = 16


def hash_objects(urls: Sequence[str], max_bytes: int) -> list[str | BadInput]:
    def one(url: str) -> str | BadInput:
        try:
            with buckets.reaching(url) as (client, key):
                found = client.head(key)
        except (FileNotFoundError, ValueError):
            return BadInput(MISSING)
        return _hash(found) if found["size"] <= max_bytes else too_large(max_bytes)

    return list(map_ahead(one, urls, REQUESTS))


def download(url: str, expected_hash: str, path: Path) -> None:
    with buckets.reaching(url) as (client, key), path.open("wb") as file:
        reply = client.get(key)
        if _hash(reply.meta) != expected_hash:
            raise changed(url)
        file.writelines(reply.stream())


def _hash(found: dict[str, object]) -> str:
    return hash_values(buckets.SCHEME, found["e_tag"], found["size"])
