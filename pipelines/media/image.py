"""A picture's bytes to the pixels that a viewer would show, framed as a model wants them."""

import io
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from pipelines.media import BadInput

MAX_PIXELS = 120_000_000
# Listed, because Pillow would hand some other formats to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM", "ICO")
# A JPEG that is decoded at reduced size keeps this many pixels for each that the model gets.
REDUCED_MARGIN = 2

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

    def resized(self, width: int, height: int) -> tuple[int, int]:
        if not isinstance(self.resize, int):
            return self.resize
        longer = int(self.resize * max(width, height) / min(width, height))
        return (self.resize, longer) if width <= height else (longer, self.resize)


def pixels(content: bytes, framing: Framing, reduced: bool = False) -> NDArray[np.uint8]:
    """[height, width, 3]. `reduced` lets a large JPEG be decoded at a half, quarter or eighth of its size."""
    try:
        picture, (width, height), scale = _decode(content, framing, reduced)
    except UnidentifiedImageError:
        raise BadInput("not a picture") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise BadInput(f"a damaged picture ({str(error).partition(' (')[0]})") from None

    # Resampling only the part that the crop keeps gives the same pixels sooner.
    edges = []
    for full, resized, crop in zip(
        (width, height), framing.resized(width, height), framing.crop, strict=True
    ):
        offset = round((resized - crop) / 2) if framing.round_offset else (resized - crop) // 2
        edges.append([full * edge / resized / scale for edge in (offset, offset + crop)])
    (left, right), (top, bottom) = edges
    box = (left, top, min(right, picture.width), min(bottom, picture.height))
    return np.asarray(picture.resize(framing.crop, framing.resample, box))


def _decode(content: bytes, framing: Framing, reduced: bool) -> tuple[Image.Image, tuple[int, int], float]:
    """The upright RGB picture, its size before any reduction, and by how much it was reduced."""
    picture: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
    size, scale = picture.size, 1.0
    if size[0] * size[1] > MAX_PIXELS:
        raise BadInput(f"more than {MAX_PIXELS:,} pixels")
    if reduced:
        side = REDUCED_MARGIN * (framing.resize if isinstance(framing.resize, int) else max(framing.resize))
        if drafted := picture.draft(None, (side, side)):
            scale = size[0] / drafted[1][2]
    lying = picture.size
    picture.load()
    ImageOps.exif_transpose(picture, in_place=True)
    return _as_rgb(picture), (size if picture.size == lying else size[::-1]), scale


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I;16"):
        # Pillow's own conversion would clip every value above 255 to white.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    elif picture.mode in ("I", "F"):
        raise BadInput("a picture of 32-bit values, whose range is unknown")
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
