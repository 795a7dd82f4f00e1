"""Encoder `tfhub`: a TensorFlow Hub handle or a SavedModel folder."""

import os
import tarfile
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from platformdirs import user_cache_path
from pydantic import Field

from pipelines.encoders.encoder import Context, Encoder, Takes
from pipelines.encoders.image import Rate, Side, pictures
from pipelines.encoders.vggish import patch_windows
from pipelines.encoders.weights import local_folder
from pipelines.media.archives import refuse_expansion
from pipelines.runtime import pieces
from pipelines.runtime.pieces import Piece
from pipelines.runtime.session import Array, Item, Session
from pipelines.web.errors import public
from store import ReelfuseError
from store.atomic import made_once
from store.errors import needing
from store.hashing import hash_values

BATCH = 32
PATCHES = 64


class TensorFlowHub(Encoder):
    name = "tfhub"
    locations = ("model",)

    model: str = Field(min_length=1)
    input: Literal["text", "image", "sound"]
    output: str | int | None = None
    """Which one to keep, if the model gives several."""
    size: tuple[Side, Side] = (224, 224)
    rate: Rate = 1
    sequence: bool = False

    @property
    def takes(self) -> Takes:
        return "text" if self.input == "text" else "files"

    @property
    def title(self) -> str:
        return self.model

    def identity(self, context: Context) -> dict[str, Any]:
        return super().identity(context) | {"model": context.file(str(self._folder(context)))[1]}

    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        from pipelines.media.image import filling

        tf = _tensorflow()
        try:
            # TensorFlow takes a path for a pattern, and finds nothing under one with `[` in it.
            with tempfile.TemporaryDirectory() as scratch:
                (link := Path(scratch, "model")).symlink_to(self._folder(context))
                loaded = tf.saved_model.load(str(link))
        except (OSError, RuntimeError, tf.errors.OpError) as error:
            raise ReelfuseError(f"Could not load '{self.model}' as a SavedModel: {error}") from None
        cuts: dict[str, pieces.Cut] = {
            "text": lambda item: [Piece(np.array(item.value, object))],
            "image": partial(pictures, filling(self.size, crop=True), self.rate, False),
            "sound": _waveforms,
        }
        run, rows = pieces.plain(partial(self._call, loaded)), 1 if self.input == "sound" else BATCH
        return [Session(partial(pieces.encode, run, cuts[self.input], rows, self.sequence), "TensorFlow")]

    def _call(self, loaded: Any, batch: Array) -> Array:
        """By the Hub's conventions: texts, pictures in [0, 1], or one 16 kHz waveform with no batch axis."""
        tf, sound = _tensorflow(), self.input == "sound"
        given = batch[0] if sound else batch / np.float32(255) if self.input == "image" else batch
        try:
            function = loaded if callable(loaded) else next(iter(loaded.signatures.values()))
            outputs = function(tf.constant(given))
        except (TypeError, ValueError, StopIteration, tf.errors.InvalidArgumentError) as error:
            raise ReelfuseError(
                f"'{self.model}' does not take {self.input} of shape {list(given.shape)}. "
                f"Check `input` and `size`. TensorFlow says: {str(error).strip()[:400]}"
            ) from None
        vectors = np.asarray(self._chosen(outputs), np.float32)
        if vectors.ndim != 2:
            raise ReelfuseError(f"'{self.model}' gives values of shape {list(vectors.shape)}, not vectors.")
        return vectors[None] if sound else vectors

    def _chosen(self, outputs: Any) -> Any:
        listed = outputs if isinstance(outputs, list | tuple) else [outputs]
        named = outputs if isinstance(outputs, dict) else dict(enumerate(listed))
        if self.output is None and len(named) == 1:
            return next(iter(named.values()))
        if self.output not in named:
            shapes = ", ".join(f"{key!r} ({one.shape[-1]} values)" for key, one in named.items())
            raise ReelfuseError(f"Set `output` to one of those of '{self.model}': {shapes}.")
        return named[self.output]

    def _folder(self, context: Context) -> Path:
        if folder := local_folder(self.model, context.folder):
            return folder
        if not self.model.startswith(("https://", "http://")):
            raise ReelfuseError(f"The model '{self.model}' is neither a folder nor a handle's URL.")
        _tensorflow()
        cached = user_cache_path("reelfuse") / "tfhub" / hash_values(self.model)
        return made_once(cached, partial(_download, self.model))


def _download(handle: str, folder: Path) -> None:
    """By the Hub's hosting protocol. Its own client no longer imports beside today's setuptools."""
    from pipelines.web import transfers

    url = f"{handle}{'&' if '?' in handle else '?'}tf-hub-format=compressed"
    packed = transfers.fetch(user_cache_path("reelfuse"), url, setting="model")
    try:
        with tarfile.open(packed, "r:gz") as tar:
            for member in tar:
                refuse_expansion(packed, member.offset_data + member.size)
                tar.extract(member, folder, filter="data")
    except (tarfile.TarError, EOFError):
        raise ReelfuseError(f"{public(handle)} is not a model's handle: it gave no archive.") from None
    finally:
        packed.unlink()


def _tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    with needing("tfhub"):
        import tensorflow
    return tensorflow


def _waveforms(item: Item) -> Iterator[Piece]:
    """Cut where VGGish's patches are, so that it gives what it would for the whole sound."""
    return map(Piece, patch_windows(item, PATCHES))
