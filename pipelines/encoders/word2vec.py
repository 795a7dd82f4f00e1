"""Encoder `word2vec`: the mean of a text's word vectors, or their sequence."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from pipelines.concurrency import CORES, map_ahead
from pipelines.encoders import weights
from pipelines.encoders.encoder import Context, Encoder, Takes, text_batches
from pipelines.encoders.words import NO_KNOWN_WORD, words_of
from pipelines.encoders.words.formats import beside
from pipelines.encoders.words.vectors import WordVectors
from pipelines.media.files import local_path
from pipelines.runtime.pieces import Steps
from pipelines.runtime.session import Array, Encoded, Item, Results, Session
from store import ReelfuseError
from store.errors import needing
from store.hashing import hash_values

SUFFIXES = re.compile(r"\.(bin|txt|vec|w2v|kv|model)(\.gz)?$")
COVERAGE = "words in the vocabulary"
# What is remembered between batches is dropped when it has grown to this.
MAX_REMEMBERED = 300_000


class Word2Vec(Encoder):
    name = "word2vec"
    locations = ("model",)

    model: str = Field(min_length=1)
    """A file, or a name on the Hugging Face hub: `owner/name`, or `owner/name/file`."""
    revision: str | None = None
    lowercase: bool = False
    """Without it, a word is lower-cased only if the vocabulary lacks it as it is written."""
    lemmas: bool = False
    sequence: bool = False

    @property
    def takes(self) -> Takes:
        return "text"

    @property
    def title(self) -> str:
        return self.model

    @property
    def paths(self) -> list[str]:
        return [self.model, str(beside(Path(self.model)))]

    def identity(self, context: Context) -> dict[str, Any]:
        return super().identity(context) | {"revision": self._source(context)[0]}

    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        figures: dict[str, float] = {}
        return [Session(partial(self._encode, self._source(context), figures), figures=figures)]

    def _source(self, context: Context) -> tuple[str, Callable[[], Path]]:
        """What stands for the vectors' content, and how to get their file."""
        path, owner, *rest = local_path(context.folder, self.model), *self.model.split("/", 2)
        repository = "/".join([owner, *rest[:1]])
        # A mistyped path is not sent to the hub: its folder is here, or its last name is a file's.
        local = (
            path.parent.exists()
            or not re.fullmatch(weights.HUB_NAME, repository)
            or SUFFIXES.search(repository)
        )
        if path.is_dir():
            raise ReelfuseError(f"{path} is a folder. Name the file of word vectors in it.")
        if local:
            files = [path, beside(path)] if beside(path).exists() else [path]
            return hash_values([context.file(str(one))[1] for one in files]), lambda: path
        commit, file = weights.hub_file(repository, "".join(rest[1:]), SUFFIXES, self.revision, context.pins)
        wanted = [glob.escape(one.as_posix()) for one in (Path(file), beside(Path(file)))]
        return hash_values(repository, commit, file), lambda: weights.fetch(repository, commit, wanted) / file

    def _encode(
        self, source: tuple[str, Callable[[], Path]], figures: dict[str, float], items: Iterable[Item]
    ) -> Results:
        spelling = _lemmatizer() if self.lemmas else str.lower if self.lowercase else str
        with closing(WordVectors(*source)) as vectors:
            lexicon = _Lexicon(vectors, spelling)
            batches = map(lexicon.look_up, map_ahead(_split, text_batches(items, scale=3), CORES, ahead=1))
            for results in map_ahead(_sequences if self.sequence else _means, batches, CORES, ahead=CORES):
                figures[COVERAGE] = lexicon.known / max(1, lexicon.seen)
                yield from results


class _Split(NamedTuple):
    hashes: list[str]
    chunks: Any
    """What lies between the spaces, text after text, as an Arrow dictionary."""
    starts: Array


def _split(items: list[Item]) -> _Split:
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = pc.ascii_split_whitespace(pa.array([item.value for item in items], pa.string()))
    return _Split([item.hash for item in items], texts.values.dictionary_encode(), texts.offsets.to_numpy())


class _Batch(NamedTuple):
    hashes: list[str]
    rows: Array
    """The row of `table` for each word that has a vector, text after text."""
    starts: Array
    table: Array


class _Lexicon:
    """Python sees each distinct chunk, such as `town,`, just once."""

    def __init__(self, vectors: WordVectors, spelling: Callable[[str], str]) -> None:
        self._vectors, self._spelling = vectors, spelling
        self.seen = self.known = 0
        self._forget()

    def _forget(self) -> None:
        self._chunks: dict[str, list[int]] = {}
        self._words: dict[str, int] = {}
        self._table = np.empty((1024, self._vectors.width), np.float32)
        self._has_vector, self._is_known = np.zeros((2, 1024), bool)

    def look_up(self, split: _Split) -> _Batch:
        import pyarrow as pa

        if max(len(self._chunks), len(self._words)) > MAX_REMEMBERED:
            self._forget()
        chunks, remembered = split.chunks, self._chunks.get
        distinct = [remembered(one) or self._chunk(one) for one in chunks.dictionary.to_numpy(False)]
        words = pa.array(distinct, pa.list_(pa.int32())).take(chunks.indices)
        rows, starts = words.values.to_numpy(), words.offsets.to_numpy()[split.starts]
        self.seen, self.known = (
            self.seen + len(rows),
            self.known + int(np.count_nonzero(self._is_known[rows])),
        )
        usable = self._has_vector[rows]
        before = np.concatenate([[0], np.cumsum(usable, dtype=np.int32)], dtype=np.int32)
        return _Batch(split.hashes, rows[usable], before[starts], self._table)

    def _chunk(self, chunk: str) -> list[int]:
        rows = self._chunks[chunk] = [self._word(word) for word in words_of(chunk)]
        return rows

    def _word(self, written: str) -> int:
        if written in self._words:
            return self._words[written]
        row = self._words[written] = len(self._words)
        if row == len(self._table):
            self._table, self._has_vector, self._is_known = (
                np.concatenate([array, array]) for array in (self._table, self._has_vector, self._is_known)
            )
        word = self._spelling(written)
        if (found := self._vectors.row(word)) is None and (
            found := self._vectors.row(word.lower())
        ) is not None:
            word = word.lower()
        vector = self._vectors.vector(word, found)
        self._is_known[row], self._has_vector[row] = found is not None, vector is not None
        self._table[row] = 0 if vector is None else vector
        return row


def _means(batch: _Batch) -> Iterable[Encoded]:
    from scipy.sparse import csr_array

    counts = np.diff(batch.starts)
    uses = (np.ones(len(batch.rows), np.float32), batch.rows, batch.starts)
    means = csr_array(uses, (len(counts), len(batch.table))) @ batch.table
    means /= np.maximum(counts, 1)[:, None].astype(np.float32)
    results: list[Any] = list(means)
    for row in np.flatnonzero(counts == 0):
        results[row] = NO_KNOWN_WORD
    return zip(batch.hashes, results, strict=True)


def _sequences(batch: _Batch) -> Iterator[Encoded]:
    for key, rows in zip(batch.hashes, np.split(batch.rows, batch.starts[1:-1]), strict=True):
        steps = Steps(sequence=True)
        steps.add(batch.table[rows])
        yield key, steps.result() if len(rows) else NO_KNOWN_WORD


def _lemmatizer() -> Callable[[str], str]:
    with needing("lemmas"):
        from nltk.stem import WordNetLemmatizer
    lemmatize = WordNetLemmatizer().lemmatize
    try:
        lemmatize("films")
    except LookupError:
        raise ReelfuseError(
            "`lemmas` needs WordNet. Get it with: python -m nltk.downloader wordnet"
        ) from None
    # WordNet holds lower-case words only.
    return lambda word: lemmatize(word.lower())
