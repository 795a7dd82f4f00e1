"""A file as pictures of one size: itself, or a video's frames."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pipelines.media import MAX_BYTES, BadInput, image
from pipelines.media.image import Framing


def of_picture(path: str, framing: Framing, reduced: bool = False) -> Iterator[NDArray[np.uint8]]:
    yield image.pixels(_content(path), framing, reduced)


def of_either(path: str, framing: Framing, reduced: bool, rate: float) -> Iterator[NDArray[np.uint8]]:
    if image.is_picture(path):
        yield from of_picture(path, framing, reduced)
        return
    from pipelines.media import containers, video

    try:
        yield from (image.framed(framing, Image.fromarray(frame)) for frame in video.frames(path, rate))
    except containers.Unrecognized:
        raise BadInput("not a picture or a video") from None


def thumbnail(path: str, size: tuple[int, int]) -> Iterator[Image.Image]:
    picture = image.upright(_content(path))
    picture.thumbnail(size)
    yield picture.copy()  # Without its decoder.


def _content(path: str) -> bytes:
    if Path(path).stat().st_size > MAX_BYTES:
        raise BadInput(f"larger than {MAX_BYTES // 2**20} MiB")
    return Path(path).read_bytes()
