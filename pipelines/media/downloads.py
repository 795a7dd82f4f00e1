"""Media at URLs. Each is fetched once into the store, and from then on is a file like any other."""

import logging
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pipelines.media import BadInput
from pipelines.media.concurrency import map_ahead
from store.atomic import replacing
from store.hashing import hash_bytes

if TYPE_CHECKING:
    import requests

log = logging.getLogger(__name__)

WORKERS = 8
TIMEOUT = (10, 30)
MAX_SECONDS = 300
TRY_AGAIN = (408, 425, 429, 500, 502, 503, 504)


class Refused(BadInput):
    """The server's answer is final, so it is remembered until `--refresh`."""


def is_url(cell: str) -> bool:
    return cell[:8].lower().startswith(("http://", "https://"))


def public(url: str) -> str:
    """A URL without the parts that may hold a password or a token."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "a malformed URL"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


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
    kept: list[str] = []
    with _session(allow_private) as session:

        def fetch(url: str) -> tuple[str, str]:
            path, note = stored_at(root, url), _refusal_note(root, url)
            try:
                _download(session, url, path, max_bytes)
                note.unlink(missing_ok=True)
            except Refused as error:
                # As when a signed URL has expired. The picture itself is as good as it was.
                if path.exists():
                    kept.append(f"{error}: {public(url)}")
                else:
                    with replacing(note) as draft:
                        draft.write_text(str(error), encoding="utf-8")
            except BadInput as error:
                if is_settled(root, url):
                    path.with_suffix(".retry").touch()
                return url, str(error)
            path.with_suffix(".retry").unlink(missing_ok=True)
            return url, ""

        yield from map_ahead(fetch, urls, WORKERS, ahead=256)
    if kept:
        log.warning(f"{len(kept):,} URLs are now refused, so their earlier copies are kept. One is {kept[0]}")


def _refusal_note(root: Path, url: str) -> Path:
    return stored_at(root, url).with_suffix(".refused")


def _session(allow_private: bool) -> "requests.Session":
    from requests.adapters import Retry
    from requests_hardened import Config, Manager

    config = Config(
        ip_filter_enable=not allow_private,
        ip_filter_allow_loopback_ips=False,
        never_redirect=False,
        default_timeout=TIMEOUT,
        user_agent_override="reelfuse (media downloader)",
    )
    session = Manager(config).get_session()
    retry = Retry(
        3, backoff_factor=0.3, status_forcelist=TRY_AGAIN, raise_on_status=False, retry_after_max=60
    )
    for adapter in session.adapters.values():
        adapter.max_retries = retry
    return session


def _download(session: "requests.Session", url: str, path: Path, max_bytes: int) -> None:
    """An exception's own text would repeat the whole URL, so only its kind is passed on."""
    import requests
    from requests_hardened.ip_filter import InvalidIPAddress

    deadline = time.monotonic() + MAX_SECONDS
    try:
        with session.get(url, stream=True) as response:
            if (status := response.status_code) != 200:
                raise (BadInput if status in TRY_AGAIN or status >= 500 else Refused)(f"HTTP {status}")
            with replacing(path) as draft, draft.open("wb") as file:
                for chunk in response.iter_content(2**16):
                    file.write(chunk)
                    if file.tell() > max_bytes:
                        raise Refused(f"larger than {max_bytes / 2**20:.0f} MiB")
                    if time.monotonic() > deadline:
                        raise BadInput(f"the download took over {MAX_SECONDS} s")
    except InvalidIPAddress:
        raise BadInput("a private address, which needs allow_private_urls = true in reelfuse.toml") from None
    except (requests.RequestException, ValueError) as error:
        raise BadInput(f"the download failed ({type(error).__name__})") from None
