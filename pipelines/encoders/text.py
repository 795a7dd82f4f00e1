"""Encoder `text`: any Hugging Face text model, pooled into one vector or as a vector for each token."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from pipelines.encoders.encoder import Takes, text_batches
from pipelines.encoders.quantizable import Quantizable
from pipelines.encoders.tokenizer import Tokenizer, batches
from pipelines.encoders.weights import Weights
from pipelines.encoders.words import NO_KNOWN_WORD
from pipelines.media import BadInput
from pipelines.runtime.engines import Engine
from pipelines.runtime.graphs import Built, Tensors
from pipelines.runtime.pieces import Steps
from pipelines.runtime.session import Array, Item, Results, Session


class TextEncoder(Quantizable):
    name = "text"

    pooling: Literal["mean", "cls"] | None = None
    """Left out, it is what a sentence-transformers model declares, or else the mean."""

    @model_validator(mode="after")
    def _pooled_or_not(self) -> Self:
        if self.pooling and self.sequence:
            raise ValueError("a sequence is not pooled, so remove `pooling` or `sequence`")
        return self

    @property
    def takes(self) -> Takes:
        return "text"

    def sessions_on(self, engine: Engine) -> list[Session]:
        tokenizer = Tokenizer(engine.recipe)
        return [
            Session(partial(_encode, engine, precision, tokenizer), engine.device, precision)
            for precision in engine.precisions
        ]

    def build(self, weights: Weights) -> Built:
        folder = weights.folder()
        from pipelines.encoders.networks.text import build

        return build(folder, self.model, self.pooling, self.sequence)


class _Text:
    """A text's pieces, of which there are several if it is longer than the model's window."""

    def __init__(self, key: str, pieces: list[list[int]]) -> None:
        self.key, self.lengths = key, [len(piece) for piece in pieces]
        self.outputs: dict[int, Array] = {}

    def joined(self, unit_length: bool) -> Array | BadInput:
        outputs = [self.outputs.pop(position) for position in range(len(self.lengths))]
        if outputs[0].ndim == 2:
            steps = Steps(sequence=True)
            for tokens, length in zip(outputs, self.lengths, strict=True):
                steps.add(tokens[:length])
            return steps.result()
        if len(outputs) == 1:
            return outputs[0]
        mean = np.average(outputs, axis=0, weights=self.lengths)
        return mean / np.linalg.norm(mean) if unit_length else mean


def _encode(engine: Engine, precision: str, tokenizer: Tokenizer, items: Iterable[Item]) -> Results:
    tokens, scale = (32_768, 16) if engine.likes_large_batches else (512, 1)
    unknown: list[str] = []

    def prepared() -> Iterator[tuple[list[tuple[_Text, int]], Tensors]]:
        # A batch holds texts of one length, so none is padded. In a window, most lengths fill one.
        for window in text_batches(items, scale):
            owners, rows = [], []
            for item, pieces in zip(window, tokenizer.pieces(item.value for item in window), strict=True):
                text = _Text(item.hash, pieces)
                owners += [(text, position) for position in range(len(pieces))]
                rows += pieces
                if not pieces:
                    unknown.append(item.hash)
            for batch in batches([tokenizer.fixed_length or len(ids) for ids in rows], tokens):
                yield [owners[row] for row in batch], tokenizer.pad([rows[row] for row in batch])

    for owners, outputs in engine.run(prepared(), precision):
        for (text, position), output in zip(owners, outputs, strict=True):
            text.outputs[position] = output
            if len(text.outputs) == len(text.lengths):
                yield text.key, text.joined(engine.recipe["unit_length"])
    yield from ((key, NO_KNOWN_WORD) for key in unknown)
