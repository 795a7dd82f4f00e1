import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from torchvision import transforms

from pipelines.media import BadInput, image
from pipelines.media.image import Framing, pixels

FRAMING = Framing(36, (32, 32), Image.Resampling.BICUBIC)


def saved(picture, form="PNG", **options):
    file = io.BytesIO()
    picture.save(file, form, **options)
    return file.getvalue()


def blotches(width, height):
    noise = np.random.default_rng(0).integers(0, 256, (6, 5, 3), np.uint8)
    return Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC)


def difference(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float))


@given(st.integers(5, 300), st.integers(5, 300))
def test_framing_equals_torchvisions_resize_and_centre_crop(width, height):
    picture = blotches(width, height)
    theirs = transforms.CenterCrop(32)(transforms.Resize(36, transforms.InterpolationMode.BICUBIC)(picture))
    assert difference(pixels(saved(picture), FRAMING), theirs).max() <= 2


@pytest.mark.parametrize("reduced", [False, True])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_upright_at_full_and_at_reduced_size(orientation, reduced):
    exif = Image.Exif()
    exif[274] = orientation
    content = saved(blotches(403, 701), "JPEG", exif=exif, quality=95)
    upright = saved(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    found = difference(pixels(content, FRAMING, reduced), pixels(upright, FRAMING))
    assert found.mean() < 1
    assert found.any() == reduced


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        (saved(Image.new("CMYK", (40, 40), (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
        (saved(Image.new("L", (40, 40), 90)), (90, 90, 90)),
        (saved(Image.new("I;16", (40, 40), 90 * 256)), (90, 90, 90)),
        (saved(Image.new("RGB", (40, 40), "blue").convert("P"), "GIF"), (0, 0, 255)),
        (saved(Image.new("RGBA", (40, 40), (0, 0, 0, 0))), (255, 255, 255)),
        (saved(Image.new("P", (40, 40), 0), transparency=0), (255, 255, 255)),
    ],
    ids=["cmyk", "grey", "16-bit", "palette", "alpha", "transparent-index"],
)
def test_every_colour_mode_gives_what_a_viewer_shows(content, colour):
    assert difference(pixels(content, FRAMING), colour).max() <= 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>Not found</html>", "not a picture"),
        (b"", "not a picture"),
        (saved(blotches(200, 200), "JPEG")[:1500], "damaged"),
    ],
    ids=["html", "empty", "truncated"],
)
def test_a_broken_picture_is_a_bad_input(content, message):
    with pytest.raises(BadInput, match=message):
        pixels(content, FRAMING)


def test_too_many_pixels_are_refused_before_decoding():
    with pytest.raises(BadInput, match=f"{image.MAX_PIXELS:,} pixels"):
        pixels(b"P6 12000 12000 255 ", FRAMING)
