"""Word vectors, converted once into a matrix that is mapped and a vocabulary that is looked up."""

import json
import logging
import pickle
import sqlite3
import zlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from pipelines.encoders.words import formats
from pipelines.media.archives import refuse_expansion
from pipelines.runtime.session import Array
from store import ReelfuseError
from store.atomic import made_once

log = logging.getLogger(__name__)

MATRIX, VOCABULARY, RECORD = "matrix.f32", "words.sqlite", "record.json"


class WordVectors:
    def __init__(self, key: str, original: Callable[[], Path]) -> None:
        """`key` stands for the original's content, and `original` is called only to convert it."""
        folder = made_once(user_cache_path("reelfuse") / "words" / key, lambda new: _convert(original(), new))
        record = json.loads((folder / RECORD).read_bytes())
        self.width: int = record["width"]
        self._subwords = record["subwords"]
        self._matrix = np.asarray(np.memmap(folder / MATRIX, np.float32, "r")).reshape(-1, self.width)
        self._db = sqlite3.connect(folder / VOCABULARY)
        self._db.execute("BEGIN")

    def close(self) -> None:
        self._db.close()

    def row(self, word: str) -> int | None:
        """Of a word that is listed twice, the first counts."""
        return self._db.execute("SELECT min(rowid) - 1 FROM words WHERE word = ?", [word]).fetchone()[0]

    def vector(self, word: str, row: int | None) -> Array | None:
        """With subwords, the mean of a word's own row, if it has one, and those of its n-grams."""
        if not self._subwords:
            return None if row is None else self._matrix[row]
        from gensim.models.fasttext import ft_ngram_hashes

        first = len(self._matrix) - self._subwords[2]
        rows = [first + one for one in ft_ngram_hashes(word, *self._subwords)] + (
            [] if row is None else [row]
        )
        return self._matrix[rows].mean(0) if rows else None


def _convert(path: Path, folder: Path) -> None:
    log.info(f"Converting {path.name}, which later runs will not need to do")
    with (
        (folder / MATRIX).open("wb") as out,
        closing(sqlite3.connect(folder / VOCABULARY)) as db,
        formats.opened(path) as file,
    ):
        db.executescript("PRAGMA journal_mode = OFF; CREATE TABLE words (word TEXT)")
        count = width = 0
        try:
            contents = formats.read(file, path)
            for words, vectors in contents.blocks:
                db.execute(
                    "INSERT INTO words SELECT value FROM json_each(?) ORDER BY key", [json.dumps(words)]
                )
                out.write(np.ascontiguousarray(vectors, np.float32).data)
                refuse_expansion(path, file.tell())
                count, width = count + len(words), vectors.shape[1]
            if not count:
                raise ValueError("it has no words")
        except (ValueError, EOFError, pickle.UnpicklingError, zlib.error) as error:
            raise ReelfuseError(f"Could not read {path.name} as word vectors: {str(error)[:200]}.") from None
        db.executescript("CREATE INDEX by_word ON words (word)")
    (folder / RECORD).write_text(json.dumps({"width": width, "subwords": contents.subwords}))
