"""A video's frames at a steady rate, by their timestamps, as a player would show them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from pipelines.media import BadInput
from pipelines.media.containers import decoded, refuse_if_long, track

Pixels = NDArray[np.uint8]

MAX_PIXELS = 40_000_000
# Timestamps are rounded, in Matroska to the millisecond.
TOLERANCE = 0.001
MAX_REORDERING = 64
"""Frames. A codec stores none further from its place."""


class Timeline(NamedTuple):
    stamps: NDArray[np.int64]
    """Of every frame, in the order in which they are shown."""
    shown: list[int]
    """For each tick, the position in `stamps` of the frame that is on the screen then."""
    stamped: bool
    """Whether the stamps are the frames' own. An AVI file gives only the times of decoding."""


def frames(path: str, rate: float, side: int | None = None, grey: bool = False) -> Iterator[Pixels]:
    """Upright frames, `rate` a second: in their displayed shape, or squeezed to `side` by `side`."""
    timeline = _timeline(path, rate)
    with track(path, "video") as stream:
        reformatter = VideoReformatter()
        aspect = stream.sample_aspect_ratio or 1
        for frame in _sampled(stream, timeline):
            width, height = (side, side) if side else (max(1, round(frame.width * aspect)), frame.height)
            if max(width * height, frame.width * frame.height) > MAX_PIXELS:
                raise BadInput(f"frames of more than {MAX_PIXELS:,} pixels")
            scaled = reformatter.reformat(
                frame, width, height, "gray" if grey else "rgb24", interpolation="AREA", threads=1
            )
            yield np.ascontiguousarray(_upright(scaled.to_ndarray(), frame))


def _upright(pixels: NDArray[Any], frame: Any) -> Pixels:
    """The display matrix moves the pixel at (x, y) to (a x + c y, b x + d y): a turn, a mirror, or both."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return pixels
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5]
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def _timeline(path: str, rate: float) -> Timeline:
    """From the packets alone, which is quick. A header's frame rate and count are often wrong."""
    with track(path, "video") as stream:
        packets = [
            (packet.dts if packet.pts is None else packet.pts, packet.duration or 0, packet.pts is not None)
            for packet in stream.container.demux(stream)
            if packet.size and not packet.is_discard
        ]
        if not packets or any(stamp is None for stamp, _, _ in packets):
            raise BadInput("a video without frames or without timestamps")
        given = np.array([stamp for stamp, _, _ in packets])
        moved = np.abs(np.argsort(given, kind="stable") - np.arange(len(given))).max()
        if moved > MAX_REORDERING or len(np.unique(given)) < 0.75 * len(given):
            raise BadInput("a video whose timestamps start again, as when files are joined")
        stamps, durations, stamped = np.array(sorted(packets)).T
        times = (stamps - stamps[0]) * float(stream.time_base)
        end = times[-1] + durations[-1] * float(stream.time_base)
        own = bool(stamped.all()) and stream.container.format.name != "avi"
    refuse_if_long(end)
    ticks = np.arange(max(1, np.ceil((end - TOLERANCE) * rate))) / rate
    return Timeline(stamps, (np.searchsorted(times, ticks + TOLERANCE) - 1).tolist(), own)


def _sampled(stream: Any, timeline: Timeline) -> Iterator[Any]:
    stamps, shown, stamped = timeline
    wanted = set(stamps[shown].tolist())

    def packets() -> Iterator[Any]:
        for packet in stream.container.demux(stream):
            # The decoder then drops a frame that no other is predicted from, which is half of most videos.
            skip = stamped and packet.pts not in wanted
            stream.codec_context.skip_frame = "NONREF" if skip else "DEFAULT"
            yield packet

    stream.codec_context.thread_count = 1
    tick, last = 0, None
    for count, frame in enumerate(decoded(packets())):
        position = np.searchsorted(stamps, frame.pts) if stamped and frame.pts is not None else count
        while tick < len(shown) and shown[tick] <= position:
            # A frame that the file lists and the decoder never gives leaves the one before it on the screen.
            yield frame if shown[tick] == position else last or frame
            tick += 1
        last = frame
    yield from [last] * (len(shown) - tick)
