"""Encoders `ngrams`, sparse counts or TF-IDF, and `tokens`, ids. Both use the train rows' terms."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt

from pipelines.encoders.encoder import Fitted, Rows, Takes, text_batches
from pipelines.encoders.words import NO_KNOWN_WORD, words_of
from pipelines.media import BadInput
from pipelines.runtime.session import Item, Results
from store import ReelfuseError
from store.states import State

Length = Annotated[int, Field(ge=1, le=8)]
Lengths = Annotated[
    tuple[Length, Length],
    BeforeValidator(
        lambda n: (n, n) if isinstance(n, int) else n, json_schema_input_type=int | tuple[int, int]
    ),
]
NO_KNOWN_TERM = BadInput("it is too short for an n-gram, or none of its n-grams is in the vocabulary")
PADDING, UNKNOWN = "[padding]", "[unknown]"


class _Counted(Fitted):
    unit: Literal["characters", "words"]
    lowercase: bool = True
    min_rows: PositiveInt = 2
    """A term that fewer train rows hold is left out."""
    max_features: PositiveInt = 50_000

    @property
    def takes(self) -> Takes:
        return "text"

    def _counter(self, lengths: tuple[int, int], **more: Any) -> Any:
        from sklearn.feature_extraction.text import CountVectorizer

        return CountVectorizer(
            analyzer="word" if self.unit == "words" else "char",
            preprocessor=self._normalized,
            tokenizer=words_of if self.unit == "words" else None,
            token_pattern=None,
            ngram_range=(min(lengths), max(lengths)),
            dtype=np.float32,
            **more,
        )

    def _normalized(self, text: str) -> str:
        return unicodedata.normalize("NFC", " ".join((text.lower() if self.lowercase else text).split()))

    def _vocabulary(self, train: Rows, lengths: tuple[int, int]) -> tuple[list[str], list[int], int]:
        """The commonest terms, how many rows hold each, and how many rows there are."""
        terms_of, holding, rows = self._counter(lengths).build_analyzer(), Counter[str](), 0
        for text in train():
            holding.update(set(terms_of(text)))
            rows += 1
        common = [term for term, count in holding.items() if count >= self.min_rows]
        if not common:
            raise ReelfuseError(
                f"No term is in {self.min_rows} of the {rows:,} train rows. Lower `min_rows`."
            )
        terms = sorted(common, key=lambda term: (-holding[term], term))[: self.max_features]
        return terms, [holding[term] for term in terms], rows


class Ngrams(_Counted):
    name = "ngrams"

    unit: Literal["characters", "words"] = "characters"
    n: Lengths | None = None
    """A length, or the least and the greatest. Left out, it is 3 characters or 1 word."""
    weighting: Literal["tfidf", "counts", "binary"] = "tfidf"

    @property
    def _lengths(self) -> tuple[int, int]:
        return self.n or ((1, 1) if self.unit == "words" else (3, 3))

    def fit(self, train: Rows) -> State:
        terms, holding, rows = self._vocabulary(train, self._lengths)
        return {
            "features": terms,
            "idf": (np.log((1 + rows) / (1 + np.array(holding))) + 1).astype(np.float32),
        }

    def encode(self, state: State, items: Iterable[Item]) -> Results:
        from store.forms import Sparse

        counter = self._counter(
            self._lengths, vocabulary=state["features"], binary=self.weighting == "binary"
        )
        for batch in text_batches(items):
            counts = counter.transform(item.value for item in batch)
            for item, span in zip(batch, pairwise(counts.indptr), strict=True):
                indices, values = counts.indices[slice(*span)], counts.data[slice(*span)]
                if self.weighting == "tfidf":
                    values = values * state["idf"][indices]
                    values /= np.linalg.norm(values)
                yield item.hash, Sparse(indices, values, counts.shape[1]) if len(values) else NO_KNOWN_TERM


class Tokens(_Counted):
    """For the models that learn their own embeddings. 0 is kept for padding, and 1 for an unknown token."""

    name = "tokens"

    unit: Literal["characters", "words"] = "words"

    def fit(self, train: Rows) -> State:
        return {"features": [PADDING, UNKNOWN, *self._vocabulary(train, (1, 1))[0]]}

    def encode(self, state: State, items: Iterable[Item]) -> Results:
        terms_of = self._counter((1, 1)).build_analyzer()
        known = {term: number for number, term in enumerate(state["features"])}
        for key, text in items:
            ids = np.array([known.get(term, known[UNKNOWN]) for term in terms_of(text)], np.int32)
            yield key, ids if (ids > known[UNKNOWN]).any() else NO_KNOWN_WORD
