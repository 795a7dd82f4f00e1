"""Posters that a source brings in. They are kept in the store, as JPEG, under the hash of their content."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from pipelines.media import image
from pipelines.media.files import MEDIA
from pipelines.media.isolation import isolated
from store.atomic import replacing
from store.hashing import hash_bytes


class Poster(NamedTuple):
    poster: str
    """Its path, from the project's folder."""
    width: int | None
    height: int | None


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
    if not content.startswith(b"\xff\xd8"):
        picture.save(converted := io.BytesIO(), "JPEG", quality=95)
        content = converted.getvalue()
    if min(picture.size) >= 16:
        yield content
