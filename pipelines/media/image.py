"""A picture's bytes to the pixels that a viewer would show, framed as a model wants them."""

import io
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from pipelines.media import BadInput

MAX_PIXELS = 120_000_000
# Listed, because Pillow would hand some other formats to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM", "ICO")
# A JPEG that is decoded at reduced size keeps this many pixels for each that the model gets.
REDUCED_MARGIN = 2
_DAMAGED = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Framing:
    """Resize, then cut out the centre. Sizes are (width, height)."""

    resize: int | tuple[int, int]
    """The shorter side, keeping the shape; or both sides."""
    crop: tuple[int, int]
    resample: int
    round_offset: bool = True
    """torchvision rounds the crop's offset, and transformers drops the half pixel."""
    cover: bool = False
    """With both sides in `resize`: keep the shape, and grow one side past its size."""

    @property
    def least_side(self) -> int:
        return REDUCED_MARGIN * (self.resize if isinstance(self.resize, int) else max(self.resize))

    def resized(self, width: int, height: int) -> tuple[int, int]:
        if not isinstance(self.resize, int):
            scale = max(self.resize[0] / width, self.resize[1] / height)
            return (round(width * scale), round(height * scale)) if self.cover else self.resize
        longer = int(self.resize * max(width, height) / min(width, height))
        return (self.resize, longer) if width <= height else (longer, self.resize)


def filling(size: tuple[int, int], crop: bool) -> Framing:
    """A picture of exactly this size: the centre of the original, or all of it squeezed."""
    return Framing(size, size, Image.Resampling.BICUBIC, cover=crop)


def pixels(content: bytes, framing: Framing, reduced: bool = False) -> NDArray[np.uint8]:
    """[height, width, 3]. `reduced` lets a large JPEG be decoded at a half, quarter or eighth of its size."""
    return framed(framing, *_decoded(content, framing.least_side if reduced else None))


def framed(framing: Framing, picture: Image.Image, axes: "list[_Axis] | None" = None) -> NDArray[np.uint8]:
    axes = axes or [_Axis(side, 0, side) for side in picture.size]
    # Resampling only the part that the crop keeps gives the same pixels sooner.
    edges = []
    for axis, size, crop in zip(axes, framing.resized(axes[0].full, axes[1].full), framing.crop, strict=True):
        offset = round((size - crop) / 2) if framing.round_offset else (size - crop) // 2
        edges.append([axis.start + axis.length * edge / size for edge in (offset, offset + crop)])
    (left, right), (top, bottom) = edges
    box = (left, top, min(right, picture.width), min(bottom, picture.height))
    return np.asarray(picture.resize(framing.crop, framing.resample, box))


class _Axis(NamedTuple):
    """One side of a picture: its pixels at full size, and where they lie among the decoded ones."""

    full: int
    start: float
    length: float


def is_picture(path: str) -> bool:
    """Whether a file begins as a picture does, sound or damaged."""
    try:
        Image.open(path, formats=FORMATS).close()
    except _DAMAGED as error:
        return not isinstance(error, UnidentifiedImageError)
    return True


def upright(content: bytes) -> Image.Image:
    return _decoded(content, None)[0]


def _decoded(content: bytes, least_side: int | None) -> tuple[Image.Image, list[_Axis]]:
    try:
        return _decode(content, least_side)
    except UnidentifiedImageError:
        raise BadInput("not a picture") from None
    except _DAMAGED as error:
        raise BadInput(f"a damaged picture ({str(error).partition(' (')[0]})") from None


def _decode(content: bytes, least_side: int | None) -> tuple[Image.Image, list[_Axis]]:
    picture: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
    size = picture.size
    if size[0] * size[1] > MAX_PIXELS:
        raise BadInput(f"more than {MAX_PIXELS:,} pixels")
    drafted = picture.draft(None, (least_side, least_side)) if least_side else None
    picture.load()
    orientation = picture.getexif().get(ExifTags.Base.Orientation)
    ImageOps.exif_transpose(picture, in_place=True)
    if not drafted:
        return _as_rgb(picture), [_Axis(side, 0, side) for side in picture.size]

    # A reduced picture ends in a part of a pixel, which mirroring brings to the front.
    sides = list(zip(size, drafted[1][2:], strict=True))[:: -1 if orientation in (5, 6, 7, 8) else 1]
    mirrored = (orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8))
    return _as_rgb(picture), [
        _Axis(full, decoded - length if flipped else 0, length)
        for (full, length), decoded, flipped in zip(sides, picture.size, mirrored, strict=True)
    ]


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I;16"):
        # Pillow's own conversion would clip every value above 255 to white.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    elif picture.mode in ("I", "F"):
        raise BadInput("a picture of 32-bit values, whose range is unknown")
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
