"""Encoder `text`: any Hugging Face text model, pooled into one vector."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Literal

import numpy as np

from pipelines.encoders.encoder import Encoder
from pipelines.encoders.tokens import Tokenizer, batches, pad
from pipelines.encoders.weights import Weights
from pipelines.media import BadInput
from pipelines.runtime.engines import Engine, best_engine
from pipelines.runtime.graphs import Built, Model, Tensors
from pipelines.runtime.session import Array, Encoded, Item, Session

# Texts are sorted by length within a window, which is large enough for most lengths to fill a batch.
WINDOW_ROWS = 4096
WINDOW_CHARACTERS = 2_000_000


class TextEncoder(Encoder):
    name = "text"
    takes = "text"
    implementation = 1

    pooling: Literal["mean", "cls"] | None = None
    """Left out, it is what a sentence-transformers model declares, or else the mean."""

    def sessions(self, weights: Weights, fingerprint: str) -> list[Session]:
        engine = best_engine(Model(self.model, fingerprint, partial(self._build, weights)))
        tokenizer = Tokenizer(engine.recipe)
        return [
            Session(partial(_encode, engine, precision, tokenizer), engine.device, precision)
            for precision in engine.precisions
        ]

    def _build(self, weights: Weights) -> Built:
        folder = weights.folder()
        from pipelines.encoders.text_models import build

        return build(folder, self.model, self.pooling)


class _Text:
    """A text's pieces, of which there are several if it is longer than the model's window."""

    def __init__(self, key: str, pieces: int) -> None:
        self.key, self.pieces = key, pieces
        self.vectors: list[Array] = []
        self.lengths: list[int] = []

    def pooled(self, unit_length: bool) -> Array:
        if self.pieces == 1:
            return self.vectors[0]
        mean = np.average(self.vectors, axis=0, weights=self.lengths)
        return mean / np.linalg.norm(mean) if unit_length else mean


def _encode(engine: Engine, precision: str, tokenizer: Tokenizer, items: Iterable[Item]) -> Iterator[Encoded]:
    # A CPU gets no padding at all. A GPU gains more from a full batch than a little padding costs it.
    tokens, slack = (16_384, 0.1) if engine.likes_large_batches else (512, 0.0)
    unknown: list[str] = []

    def prepared() -> Iterator[tuple[list[tuple[_Text, int]], Tensors]]:
        for window in _windows(iter(items)):
            pieces = []
            for item, ids in zip(window, tokenizer.pieces(item.value for item in window), strict=True):
                text = _Text(item.hash, len(ids))
                pieces += [(text, piece) for piece in ids]
                if not ids:
                    unknown.append(item.hash)
            for batch in batches([len(ids) for _, ids in pieces], tokens, slack):
                chosen = [pieces[row] for row in batch]
                yield (
                    [(text, len(ids)) for text, ids in chosen],
                    pad([ids for _, ids in chosen], tokenizer.pad_id),
                )

    for owners, vectors in engine.run(prepared(), precision):
        for (text, length), vector in zip(owners, vectors, strict=True):
            text.vectors.append(vector)
            text.lengths.append(length)
            if len(text.vectors) == text.pieces:
                yield text.key, text.pooled(engine.recipe["unit_length"])
    yield from ((key, BadInput("no word is in the model's vocabulary")) for key in unknown)


def _windows(items: Iterator[Item]) -> Iterator[list[Item]]:
    while True:
        window, characters = [], 0
        for item in islice(items, WINDOW_ROWS):
            window.append(item)
            characters += len(item.value)
            if characters >= WINDOW_CHARACTERS:
                break
        if not window:
            return
        yield window
