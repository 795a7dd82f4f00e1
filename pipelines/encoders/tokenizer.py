"""Texts to batches of token ids, without torch."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from more_itertools import chunked

from pipelines.runtime.graphs import Tensors


class Tokenizer:
    def __init__(self, recipe: dict[str, Any]) -> None:
        import tokenizers

        self.fixed_length: int = recipe["window"] if recipe.get("fills") else 0
        self._lowercase: bool = recipe.get("lowercase", False)
        self._pad_id: int = recipe["pad_id"]
        self._unknown: int | None = recipe["unknown_id"]
        self._prompt: str = recipe["prompt"]
        self._tokenizer = tokenizers.Tokenizer.from_str(recipe["tokenizer"])
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._room = recipe["window"] - self._tokenizer.num_special_tokens_to_add(False)

    def pieces(self, texts: Iterable[str]) -> Iterator[list[list[int]]]:
        """Each text's ids, cut into pieces that fit the model's window, each with its special tokens.

        A text of which the model knows nothing has no pieces.
        """
        prompted = [self._prompt + (text.lower() if self._lowercase else text) for text in texts]
        for encoding in self._tokenizer.encode_batch_fast(prompted, add_special_tokens=False):
            if all(one == self._unknown for one in encoding.ids):
                yield []
                continue
            encoding.truncate(self._room)
            whole = self._tokenizer.post_process(encoding)
            yield [piece.ids for piece in (whole, *whole.overflowing)]

    def pad(self, rows: Sequence[Sequence[int]]) -> Tensors:
        """(input_ids, attention_mask), padded on the right. A model of fixed length reads padding too."""
        lengths = np.array([len(row) for row in rows])
        mask = np.arange(self.fixed_length or lengths.max()) < lengths[:, None]
        ids = np.full(mask.shape, self._pad_id, np.int64)
        ids[mask] = np.concatenate(rows)
        return ids, (mask | bool(self.fixed_length)).astype(np.int64)


def batches(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Group rows of equal length into batches of up to `tokens` tokens, the longest first."""
    ordered = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    for length, alike in groupby(ordered, lengths.__getitem__):
        yield from chunked(alike, max(1, tokens // length))
