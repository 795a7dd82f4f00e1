"""Encoder `vggish` (Hershey et al., 2017): 128 values for each 0.96 s of sound."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from platformdirs import user_cache_path

from pipelines.encoders.encoder import Context, Encoder, Takes
from pipelines.media import files
from pipelines.runtime import pieces
from pipelines.runtime.engines import best_engine
from pipelines.runtime.graphs import Built, Model
from pipelines.runtime.pieces import Piece
from pipelines.runtime.session import Array, Item, Session
from store import ReelfuseError
from store.hashing import hash_file

# Google's checkpoint, as ported to torch. Its publisher gives the start of its SHA-256 in its name.
URL = "https://github.com/harritaylor/torchvggish/releases/download/v0.1/vggish-10086976.pth"
SHA256 = "10086976"

RATE, WINDOW, HOP, FFT = 16_000, 400, 160, 512
FRAMES, BANDS, LOWEST, HIGHEST = 96, 64, 125, 7500


class VGGish(Encoder):
    name = "vggish"
    locations = ("weights",)

    weights: str | None = None
    """A copy of the checkpoint, in place of the download."""
    sequence: bool = False

    @property
    def takes(self) -> Takes:
        return "files"

    def identity(self, context: Context) -> dict[str, Any]:
        found = context.file(self.weights)[1] if self.weights else SHA256
        return super().identity(context) | {"weights": SHA256 if found.startswith(SHA256) else found}

    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        engine = best_engine(Model("VGGish", fingerprint, partial(self._build, context)))
        # The dense layers hold 67 million weights, which a batch has to be large enough to pay for reading.
        rows = 512 if engine.likes_large_batches else 16
        return [pieces.session(engine, one, _patches, rows, self.sequence) for one in engine.precisions]

    def _build(self, context: Context) -> Built:
        checkpoint = context.file(self.weights)[0] if self.weights else _download()
        from pipelines.encoders.networks.vggish import build

        return build(checkpoint, (FRAMES, BANDS))


def patch_windows(item: Item, patches: int) -> Iterator[Array]:
    """Samples for up to this many whole patches. Only a sound that is too short for one is padded."""
    from pipelines.media import sound

    length, overlap = FRAMES * HOP, WINDOW - HOP
    windows = files.decoded(item.value, item.hash, sound.windows, RATE, patches * length, overlap)
    for position, samples in enumerate(windows):
        if len(samples) >= length + overlap or not position:
            yield np.pad(samples, (0, max(0, length + overlap - len(samples))))


def log_mel(samples: Array) -> Array:
    """[patches, frames, bands]."""
    frames = sliding_window_view(samples, WINDOW)[::HOP]
    frames = frames[: len(frames) // FRAMES * FRAMES].reshape(-1, FRAMES, WINDOW)
    hann, bands = _filters()
    return np.log(np.abs(np.fft.rfft(frames * hann, FFT)) @ bands + 0.01).astype(np.float32)


@cache
def _filters() -> tuple[Array, Array]:
    """The periodic Hann window, and triangles that are evenly spaced on HTK's mel scale, as [bins, bands]."""
    bins, lowest, highest = (np.log1p(hz / 700) for hz in (np.fft.rfftfreq(FFT, 1 / RATE), LOWEST, HIGHEST))
    edges, spacing = np.linspace(lowest, highest, BANDS + 2, retstep=True)
    triangles = np.maximum(0, 1 - np.abs(bins[:, None] - edges[1:-1]) / spacing)
    return np.hanning(WINDOW + 1)[:-1].astype(np.float32), triangles.astype(np.float32)


def _patches(item: Item) -> Iterator[Piece]:
    for samples in patch_windows(item, 4):
        yield from map(Piece, log_mel(samples))


def _download() -> Path:
    from pipelines.web import transfers

    path = transfers.fetch(user_cache_path("reelfuse"), URL, setting="weights")
    if not hash_file(path).startswith(SHA256):
        path.unlink()
        raise ReelfuseError(f"{URL} does not have its published SHA-256, so it was discarded. Run again.")
    return path
