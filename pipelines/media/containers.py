"""Sound and video files, opened with PyAV and decoded a packet at a time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import av

from pipelines.media import Absent, BadInput

MAX_HOURS = 6
# Listed, because a playlist would make FFmpeg read other files and URLs, whose changes nothing would notice.
FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,gif,wav,w64,mp3,flac,aac,ac3,eac3,aiff,au,caf,amr,wv"
)
OPTIONS = {"format_whitelist": FORMATS, "protocol_whitelist": "file"}
# FFmpeg takes each tile of such a picture for a video of its own.
TILED_PICTURES = ("heic", "heix", "mif1", "avif")


class Unrecognized(BadInput):
    pass


@contextmanager
def track(path: str, kind: Literal["audio", "video"]) -> Iterator[Any]:
    """The stream of this kind that a player would choose."""
    word = "sound" if kind == "audio" else kind
    try:
        container = av.open(f"file:{path}", options=OPTIONS)
    except av.FFmpegError:
        raise Unrecognized(f"not a {word} file, or one cut short") from None
    with container:
        if container.metadata.get("major_brand") in TILED_PICTURES:
            raise Unrecognized(f"not a {word} file")
        stream = container.streams.best(kind)
        if stream is None or stream.disposition & av.stream.Disposition.attached_pic:
            raise Absent(f"the file has no {word}")
        if stream.codec_context is None:
            raise BadInput(f"{word} in an unknown codec")
        if (entries := stream.index_entries) and entries[len(entries) - 1].pos >= Path(path).stat().st_size:
            raise BadInput("a file that is cut short")
        try:
            yield stream
        except av.FFmpegError as error:
            raise BadInput(f"damaged {word} ({error.strerror})") from None


def decoded(packets: Iterable[Any]) -> Iterator[Any]:
    """A player skips the odd bad packet, such as a tag at the end of an MP3. More than that is damage."""
    good = bad = 0
    for packet in packets:
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            bad += 1
            continue
        good += len(frames)
        yield from frames
    if not good or bad > 2 + good / 100:
        raise BadInput(f"a damaged file: {bad:,} of its packets cannot be decoded, and {good:,} can")


def refuse_if_long(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise BadInput(f"longer than {MAX_HOURS} hours")
