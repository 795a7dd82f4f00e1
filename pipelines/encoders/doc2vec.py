"""Encoder `doc2vec`: paragraph vectors (Le and Mikolov, 2014), trained by gensim on the train rows."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from pipelines.encoders.encoder import Fitted, Rows, Takes
from pipelines.encoders.words import NO_KNOWN_WORD, words_of
from pipelines.runtime.session import Array, Item, Results
from store import ReelfuseError
from store.states import State

# gensim reads no further into a document, so a longer text is given to it in pieces.
PIECE = 10_000


class Doc2Vec(Fitted):
    name = "doc2vec"
    implementation = 2

    dimensions: int = Field(300, ge=2, le=4096)
    method: Literal["dbow", "dm"] = "dbow"
    epochs: PositiveInt = 20
    min_count: PositiveInt = 2
    seed: int = Field(0, ge=0, lt=2**31)

    @property
    def takes(self) -> Takes:
        return "text"

    def fit(self, train: Rows) -> State:
        from gensim.models.doc2vec import TaggedDocument

        class Documents:
            def __iter__(self) -> Iterator[Any]:
                for number, text in enumerate(train()):
                    yield from (TaggedDocument(piece, [number]) for piece in _pieces(text))

        model = self._untrained()
        model.build_vocab(Documents())
        if not (words := model.wv.index_to_key):
            raise ReelfuseError(
                f"No word occurs {self.min_count} times in the train rows. Lower `min_count`."
            )
        model.train(Documents(), total_examples=model.corpus_count, epochs=self.epochs)
        counts = np.array([model.wv.get_vecattr(word, "count") for word in words])
        inner = {"vectors": model.wv.vectors} if self.method == "dm" else {}
        return {"words": words, "counts": counts, "outputs": model.syn1neg, **inner}

    def restored(self, state: State) -> Any:
        model = self._untrained()
        model.build_vocab_from_freq(dict(zip(state["words"], state["counts"].tolist(), strict=True)))
        rows = [model.wv.key_to_index[word] for word in state["words"]]
        model.syn1neg[rows] = state["outputs"]
        model.wv.vectors[rows] = state.get("vectors", 0)
        return model

    def encode(self, state: State, items: Iterable[Item]) -> Results:
        """Train rows are inferred like all others, so that a classifier sees the same kind of vector."""
        model = self.restored(state)
        for key, text in items:
            pieces = _pieces(text)
            known = any(word in model.wv.key_to_index for piece in pieces for word in piece)
            yield key, self._infer(model, pieces, int(key[:8], 16)) if known else NO_KNOWN_WORD

    def _untrained(self) -> Any:
        from gensim.models import Doc2Vec

        # With more workers, the result would depend on their timing.
        settings = {
            "vector_size": self.dimensions,
            "min_count": self.min_count,
            "seed": self.seed,
            "workers": 1,
        }
        return Doc2Vec(dm=self.method == "dm", epochs=self.epochs, **settings)

    def _infer(self, model: Any, pieces: list[list[str]], seed: int) -> Array:
        """gensim's `infer_vector` draws from the process's hash seed and from what it inferred before."""
        from gensim.models import doc2vec_inner

        model.random.seed(seed)
        vector = (model.random.random_sample((1, self.dimensions)).astype(np.float32) - 0.5) / self.dimensions
        step = doc2vec_inner.train_document_dm if self.method == "dm" else doc2vec_inner.train_document_dbow
        only_this = {"learn_words": False, "learn_hidden": False, "doctags_lockf": np.ones(1, np.float32)}
        # Left to make its own scratch arrays, gensim frees them and then writes to them.
        scratch = {name: np.zeros(self.dimensions, np.float32) for name in ("work", "neu1")[: 1 + model.dm]}
        for rate in np.linspace(model.alpha, model.min_alpha, self.epochs):
            for piece in pieces:
                step(model, piece, [0], rate, doctag_vectors=vector, **scratch, **only_this)
        return vector[0]


def _pieces(text: str) -> list[list[str]]:
    words = words_of(text.lower())
    return [words[start : start + PIECE] for start in range(0, len(words), PIECE)]
