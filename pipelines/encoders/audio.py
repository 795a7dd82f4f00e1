"""Encoder `audio`: Whisper's encoder, and the Hugging Face models that read a waveform, such as wav2vec2."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from pipelines.encoders.encoder import Context, Pretrained, Takes
from pipelines.encoders.weights import Weights
from pipelines.media import files
from pipelines.runtime import pieces
from pipelines.runtime.engines import best_engine
from pipelines.runtime.graphs import Built, Model
from pipelines.runtime.pieces import Piece
from pipelines.runtime.session import Item, Session

# Whisper's own window. A waveform model has none, but its cost grows with the square of the length.
WINDOW_SECONDS = 30
# Convolutions need some 25 ms to give a step at all.
LEAST_SECONDS = 0.1


class AudioEncoder(Pretrained):
    name = "audio"

    @property
    def takes(self) -> Takes:
        return "files"

    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        weights = self.weights(context)
        engine = best_engine(Model(self.model, fingerprint, partial(self._build, weights)))
        import transformers

        extractor = getattr(transformers, engine.recipe["feature_extractor_type"]).from_dict(engine.recipe)
        rows = 16 if engine.likes_large_batches else 1
        return [
            pieces.session(engine, precision, partial(_windows, extractor), rows, self.sequence)
            for precision in engine.precisions
        ]

    def _build(self, weights: Weights) -> Built:
        folder = weights.folder()
        from pipelines.encoders.networks.audio import build

        return build(folder, self.model)


def _windows(extractor: Any, item: Item) -> Iterator[Piece]:
    from pipelines.media import sound

    rate, padded_to = extractor.sampling_rate, getattr(extractor, "n_samples", None)
    least = round(LEAST_SECONDS * rate)
    windows = files.decoded(item.value, item.hash, sound.windows, rate, padded_to or WINDOW_SECONDS * rate)
    for position, samples in enumerate(windows):
        if len(samples) >= least or not position:
            filled = np.pad(samples, (0, max(0, least - len(samples))))
            [tensor] = extractor(filled, sampling_rate=rate)[extractor.model_input_names[0]]
            yield Piece(tensor, len(samples) / padded_to if padded_to else 1)
