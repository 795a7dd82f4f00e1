"""Posters that a source brings in. They are kept in the store, as JPEG, under the hash of their content."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import duckdb
from PIL import Image

from pipelines.media import image
from pipelines.media.files import MEDIA
from pipelines.media.isolation import isolated
from store import ReelfuseError
from store.atomic import replacing
from store.hashing import hash_bytes
from store.quoting import parquet
from store.reader import FOLDER

KEPT = rf"{FOLDER}/({MEDIA}/[0-9a-f]{{32}}\.jpeg)"


class Poster(NamedTuple):
    poster: str
    """Its path, from the project's folder."""
    width: int | None
    height: int | None


def stored_posters(dataset: Path) -> set[str]:
    """Those that a dataset's rows name, from the store's folder."""
    with duckdb.connect() as db:
        cells = db.sql(f"SELECT DISTINCT poster FROM {parquet(dataset)} WHERE poster NOT NULL").fetchall()
    return {match[1] for (cell,) in cells if (match := re.fullmatch(KEPT, cell))}


def content_of(root: Path, poster: str) -> bytes:
    """Someone else's dataset could name any file, which an export would then pass on."""
    if not (match := re.fullmatch(KEPT, poster)):
        raise ReelfuseError(f"'{poster}' is not a poster that a source has brought into the store.")
    return (root / match[1]).read_bytes()


def keep_as_is(root: Path, content: bytes) -> Poster:
    """A published file is kept even if it is broken. The encoder then reports that row."""
    path = root / MEDIA / f"{hash_bytes(content)}.jpeg"
    if not path.exists():
        with replacing(path) as draft:
            draft.write_bytes(content)
    try:
        size: tuple[int | None, int | None] = Image.open(io.BytesIO(content), formats=image.FORMATS).size
    except (OSError, ValueError, Image.DecompressionBombError):
        size = (None, None)
    return Poster(path.relative_to(root.parent).as_posix(), *size)


def keep_if_sound(root: Path, content: bytes) -> Poster | None:
    """None for a placeholder of a few pixels. Raises `BadInput` for anything but a whole picture."""
    found = list(isolated(_as_jpeg, content, size=len(content)))
    return keep_as_is(root, found[0]) if found else None


def _as_jpeg(content: bytes) -> Iterator[bytes]:
    picture = image.upright(content)
    if min(picture.size) < 16:
        return
    if not content.startswith(b"\xff\xd8"):
        picture.save(converted := io.BytesIO(), "JPEG", quality=95)
        content = converted.getvalue()
    yield content
