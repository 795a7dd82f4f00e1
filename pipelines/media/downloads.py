"""Media at URLs. Each is fetched once into the store, and from then on is a file like any other."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from pipelines.concurrency import map_ahead
from pipelines.web.errors import Refused, TryAgain, public
from store.atomic import replacing
from store.hashing import hash_bytes

log = logging.getLogger(__name__)

WORKERS = 8


def is_url(cell: str) -> bool:
    return cell[:8].lower().startswith(("http://", "https://"))


def stored_at(root: Path, url: str) -> Path:
    return root / "downloads" / hash_bytes(url.encode())


def refusal(root: Path, url: str) -> str | None:
    note = _refusal_note(root, url)
    return note.read_text(encoding="utf-8") if note.exists() else None


def is_settled(root: Path, url: str) -> bool:
    path = stored_at(root, url)
    return (path.exists() or _refusal_note(root, url).exists()) and not path.with_suffix(".retry").exists()


def fetch_all(
    root: Path, urls: Iterable[str], max_bytes: int, allow_private: bool
) -> Iterator[tuple[str, str]]:
    """Yield each URL with why it is worth trying again, which is empty if it is now settled."""
    from pipelines.web.client import Client

    kept: list[str] = []
    with Client(allow_private=allow_private) as client:

        def fetch(url: str) -> tuple[str, str]:
            path, note = stored_at(root, url), _refusal_note(root, url)
            try:
                content = client.content(url, max_bytes)
                with replacing(path) as draft:
                    draft.write_bytes(content)
                note.unlink(missing_ok=True)
            except Refused as error:
                # As when a signed URL has expired. The picture itself is as good as it was.
                if path.exists():
                    kept.append(f"{error}: {public(url)}")
                else:
                    with replacing(note) as draft:
                        draft.write_text(str(error), encoding="utf-8")
            except TryAgain as error:
                if is_settled(root, url):
                    path.with_suffix(".retry").touch()
                return url, str(error)
            path.with_suffix(".retry").unlink(missing_ok=True)
            return url, ""

        yield from map_ahead(fetch, urls, WORKERS, ahead=256, interrupt=client.interrupt)
    if kept:
        log.warning(f"{len(kept):,} URLs are now refused, so their earlier copies are kept. One is {kept[0]}")


def _refusal_note(root: Path, url: str) -> Path:
    return stored_at(root, url).with_suffix(".refused")
