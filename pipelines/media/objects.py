"""Media in S3-compatible storage. An object is known by its ETag and size, and is read only to be encoded."""

from collections.abc import Sequence
from pathlib import Path

from pipelines.concurrency import map_ahead
from pipelines.media import BadInput
from pipelines.media.hashes import MISSING
from store import ReelfuseError, buckets
from store.hashing import hash_values

REQUESTS = 16


def hash_objects(urls: Sequence[str], max_bytes: int) -> list[str | BadInput]:
    def one(url: str) -> str | BadInput:
        try:
            with buckets.reaching(url) as (client, key):
                found = client.head(key)
        except (FileNotFoundError, ValueError):
            return BadInput(MISSING)
        return (
            _hash(found)
            if found["size"] <= max_bytes
            else BadInput(f"larger than {max_bytes / 2**30:.0f} GiB")
        )

    return list(map_ahead(one, urls, REQUESTS))


def download(url: str, expected_hash: str, path: Path) -> None:
    with buckets.reaching(url) as (client, key), path.open("wb") as file:
        reply = client.get(key)
        if _hash(reply.meta) != expected_hash:
            raise ReelfuseError(
                f"{url} changed while it was being encoded. Run again; finished rows are kept."
            )
        file.writelines(reply.stream())


def _hash(found: dict[str, object]) -> str:
    return hash_values(buckets.SCHEME, found["e_tag"], found["size"])
