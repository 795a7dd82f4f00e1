"""A file's sound as mono samples, a window at a time."""

from collections.abc import Iterator
from itertools import groupby

import av
import numpy as np
from numpy.typing import NDArray

from pipelines.media import BadInput
from pipelines.media.containers import decoded, refuse_if_long, track

Samples = NDArray[np.float32]
BLOCK = 2**15


def windows(path: str, rate: int, length: int, overlap: int = 0) -> Iterator[Samples]:
    """Windows of `length + overlap` samples that start `length` apart, and then whatever is left."""
    held, total = np.zeros(0, np.float32), 0
    for block in _blocks(path, rate):
        total += len(block)
        refuse_if_long(total / rate)
        held = np.concatenate([held, block])
        while len(held) >= length + overlap:
            yield held[: length + overlap]
            held = held[length:]
    if len(held) > overlap or 0 < len(held) == total:
        yield held


def _blocks(path: str, rate: int) -> Iterator[Samples]:
    """Channels are averaged, as the models' own loaders do. FFmpeg's mix would be louder."""
    with track(path, "audio") as stream:
        frames = _without_holes(decoded(stream.container.demux(stream)))
        # A broadcast may change its rate or its channels midway, which a resampler cannot.
        for _, alike in groupby(frames, lambda one: (one.sample_rate, one.layout.name, one.format.name)):
            resampler = av.AudioResampler("flt", rate=rate, frame_size=BLOCK, threads=1)
            for frame in alike:
                frame.pts = None
                yield from map(_mono, resampler.resample(frame))
            yield from map(_mono, resampler.resample(None))


def _without_holes(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """A demuxer steps over a damaged stretch in silence, and only the timestamps show it."""
    first, last, seconds = None, 0.0, 0.0
    for frame in frames:
        if frame.time is not None:
            first, last = frame.time if first is None else first, frame.time
        seconds += frame.samples / frame.sample_rate
        yield frame
    if first is not None and seconds < 0.9 * (last - first):
        raise BadInput(f"a damaged file: only {seconds:.0f} s of its {last - first:.0f} s can be decoded")


def _mono(frame: av.AudioFrame) -> Samples:
    channels = frame.layout.nb_channels
    return np.asarray(frame.to_ndarray(), np.float32).reshape(-1, channels) @ np.full(
        channels, 1 / channels, np.float32
    )
