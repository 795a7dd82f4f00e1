"""Large files: downloaded once, resumed where they broke, and checked."""

import hashlib
from datetime import date
from functools import partial
from pathlib import Path

import requests
from tqdm import tqdm

from pipelines.web.client import Client
from pipelines.web.errors import Refused, TryAgain, public
from store import ReelfuseError
from store.atomic import move_into_place
from store.hashing import hash_bytes

MAX_BYTES = 64 * 2**30
SIGNATURES = {".gz": b"\x1f\x8b", ".zip": b"PK"}


def stored_at(root: Path, url: str) -> Path:
    return root / "downloads" / f"{hash_bytes(url.encode())[:8]}-{public(url).rpartition('/')[2]}"


def day_of(path: Path) -> date:
    return date.fromtimestamp(path.stat().st_mtime)


def is_stored(root: Path, url: str, since: date | None = None) -> bool:
    path = stored_at(root, url)
    return path.exists() and day_of(path) >= (since or date.min)


def fetch(
    root: Path, url: str, md5: str | None = None, since: date | None = None, setting: str = "path"
) -> Path:
    by_hand = f"Run again to resume, or get the file another way and name it as `{setting}` in reelfuse.toml."
    path = stored_at(root, url)
    if is_stored(root, url, since):
        return path
    # The validator says which edition of the file the partial one is the start of.
    part, validator = (path.with_name(f"{path.name}.{suffix}") for suffix in ("part", "validator"))
    path.parent.mkdir(parents=True, exist_ok=True)
    part.touch()
    with Client() as client:
        while True:
            have, headers = part.stat().st_size, {"Accept-Encoding": "identity"}
            edition = validator.read_text() if validator.exists() else ""
            if have and (edition or md5):
                headers |= {"Range": f"bytes={have}-"} | ({"If-Range": edition} if edition else {})
            try:
                if client.ask(url, partial(_append, part, validator, have), (200, 206, 416), headers=headers):
                    break
            except (Refused, TryAgain) as error:
                raise ReelfuseError(f"Could not download {public(url)}: {error}. {by_hand}") from None
    validator.unlink(missing_ok=True)
    if md5 and md5_of(part) != md5.lower():
        part.unlink()
        raise ReelfuseError(
            f"{public(url)} does not have the MD5 {md5}, so it was discarded. Run again to retry."
        )
    with part.open("rb") as file:
        expected = file.read(2) == SIGNATURES[path.suffix] if path.suffix in SIGNATURES else True
    if not expected:
        part.unlink()
        raise ReelfuseError(f"{public(url)} gave something else, such as an error page. {by_hand}")
    move_into_place(part, path)
    return path


def md5_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _append(part: Path, validator: Path, have: int, response: requests.Response) -> bool:
    """Whether the file is now whole. A break after some progress is not a failed attempt."""
    span = response.headers.get("Content-Range", "")
    if response.status_code == 416 and span.endswith(f"/{have}"):
        return True
    if response.status_code != 200 and not span.startswith(f"bytes {have}-"):
        if not have:
            raise Refused(f"HTTP {response.status_code}")
        part.write_bytes(b"")
        return False
    start = have if response.status_code == 206 else 0
    length = response.headers.get("Content-Length")
    with part.open("r+b") as file:
        file.truncate(file.seek(start))
        tag = response.headers.get("ETag", "W/")
        validator.write_text(response.headers.get("Last-Modified", "") if tag.startswith("W/") else tag)
        total = start + int(length) if length else None
        with tqdm(
            desc=part.stem[9:],
            total=total,
            initial=start,
            unit="B",
            unit_scale=True,
            leave=False,
            disable=None,
        ) as bar:
            try:
                for chunk in response.iter_content(2**16):
                    bar.update(file.write(chunk))
                    if max(file.tell(), total or 0) > MAX_BYTES:
                        raise Refused(f"larger than {MAX_BYTES // 2**30} GiB")
            except requests.RequestException:
                if file.tell() <= have:
                    raise
                return False
    return True
