"""Readers of word2vec, GloVe, fastText and gensim files. Each streams, whatever the file's size."""

import codecs
import gzip
import io
import pickle
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
from more_itertools import chunked

from pipelines.runtime.session import Array

FASTTEXT_MAGIC = 793_712_314
BLOCK_ROWS = 1024
MAX_WIDTH = 16_384
MAX_LINE = 2**20

Block = tuple[list[str], Array]
"""Some words, and some rows of the matrix. All in all, the n-th word has the n-th row."""


@dataclass(frozen=True)
class Contents:
    blocks: Iterator[Block]
    subwords: tuple[int, int, int] | None = None
    """fastText's shortest and longest n-gram, and how many rows for those follow the words' own."""


def opened(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return io.BufferedReader(gzip.GzipFile(path), 2**20) if zipped else path.open("rb", 2**20)


def read(file: IO[bytes], path: Path) -> Contents:
    """The format is told from the content. A file that is none of them raises ValueError or EOFError."""
    start = file.read(2**16)
    file.seek(len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8))
    start = start.removeprefix(codecs.BOM_UTF8)
    if start.startswith(b"PK\x03\x04"):
        raise ValueError("it is a zip archive. Unpack it, and name the file in it")
    if re.match(rb"\x80[\x02-\x05][^\0]", start):
        return Contents(_gensim(file, path))
    if header := re.match(rb"(\d+) (\d+) *\r?\n", start):
        file.read(header.end())
        count, width = int(header[1]), _checked(int(header[2]))
        is_text = re.match(rb"\S* +(?:[-+.\deE]+\s+){%d}" % min(width, 8), start[header.end() :])
        return Contents(_counted(_text(file, width) if is_text else _binary(file, count, width), count))
    if b"\0" in start[:8]:
        return _fasttext(file, new=start.startswith(struct.pack("<i", FASTTEXT_MAGIC)))
    return Contents(_text(file, _checked(len(start.partition(b"\n")[0].split()) - 1)))


def _checked(width: int) -> int:
    if not 0 < width <= MAX_WIDTH:
        raise ValueError(f"it does not begin with a word and from 1 to {MAX_WIDTH:,} values")
    return width


def _counted(blocks: Iterator[Block], count: int) -> Iterator[Block]:
    found = 0
    for block in blocks:
        found += len(block[0])
        yield block
    if found != count:
        raise ValueError(f"its first line promises {count:,} words, and it has {found:,}")


def _text(file: IO[bytes], width: int) -> Iterator[Block]:
    lines = (line for line in iter(lambda: file.readline(MAX_LINE), b"") if line.strip())
    for block in chunked(lines, BLOCK_ROWS):
        # From the right, since some of GloVe's words hold spaces. One of fastText's is a blank.
        cells = [line.rsplit(None, width) for line in block]
        if any(len(row) < width + (not line[:1].isspace()) for row, line in zip(cells, block, strict=True)):
            raise ValueError(f"a line has fewer than {width} values")
        values = np.array(list(chain.from_iterable(row[-width:] for row in cells)), np.float32)
        yield [_word(row[0]) if len(row) > width else " " for row in cells], values.reshape(-1, width)


def _binary(file: IO[bytes], count: int, width: int) -> Iterator[Block]:
    size, held = 4 * width, b""
    while count and (more := file.read(size * BLOCK_ROWS)):
        held, end = held + more, 0
        words: list[str] = []
        vectors = bytearray()
        while len(words) < count and 0 < (start := held.find(b" ", end) + 1) <= len(held) - size:
            words.append(_word(held[end : start - 1].lstrip(b"\n")))
            vectors += held[start : (end := start + size)]
        if not words:
            break
        held, count = held[end:], count - len(words)
        yield words, np.frombuffer(vectors, "<f4").reshape(-1, width)


def _fasttext(file: IO[bytes], new: bool) -> Contents:
    def numbers(layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", _exactly(file, struct.calcsize(f"<{layout}")))

    width, *_, buckets, shortest, longest, _, _ = numbers("8x12id" if new else "12id")
    entries, count, labels, _, *pruned = numbers("3i2q" if new else "3iq")
    _checked(width)
    if labels or any(size > 0 for size in pruned):
        raise ValueError("it is a supervised or quantized fastText model, not word vectors")
    words = []
    for _ in range(entries):
        words.append(_word(b"".join(islice(iter(lambda: _exactly(file, 1), b"\0"), MAX_LINE))))
        numbers("qb")
    *quantized, rows, columns = numbers("?2q" if new else "2q")
    if any(quantized) or columns != width or rows not in (count, count + buckets):
        raise ValueError("its matrix is quantized, or does not fit its vocabulary")

    def blocks() -> Iterator[Block]:
        for start in range(0, rows, BLOCK_ROWS):
            content = _exactly(file, 4 * width * min(BLOCK_ROWS, rows - start))
            yield words[start : start + BLOCK_ROWS], np.frombuffer(content, "<f4").reshape(-1, width)

    return Contents(blocks(), (shortest, longest, buckets) if rows > count and longest else None)


class _Attributes:
    """Stands in for gensim's class, so that none of a file's code can run."""


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("gensim.") and name == "KeyedVectors":
            return _Attributes
        if module.startswith("numpy") and name in ("ndarray", "dtype"):
            return getattr(np, name)
        if module.startswith("numpy") and name in ("_reconstruct", "scalar"):
            return super().find_class("numpy._core.multiarray", name)
        raise ValueError(f"it is a pickle that needs {module}.{name}. Only gensim's KeyedVectors are read")


def _gensim(file: IO[bytes], path: Path) -> Iterator[Block]:
    saved = getattr(_PlainUnpickler(file).load(), "__dict__", {})
    if "index_to_key" not in saved:
        raise ValueError("it does not hold the KeyedVectors of gensim 4")
    if "vectors" not in saved and not beside(path).exists():
        raise ValueError(
            f"its vectors belong in {beside(path).name}. Copy that too, or save it again unpacked"
        )
    words = list(map(str, saved["index_to_key"]))
    vectors = saved["vectors"] if "vectors" in saved else np.load(beside(path), "r")
    if vectors.ndim != 2 or len(vectors) != len(words):
        raise ValueError("its words and its vectors differ in number")
    for start in range(0, len(words), BLOCK_ROWS):
        yield words[start : start + BLOCK_ROWS], vectors[start : start + BLOCK_ROWS]


def beside(path: Path) -> Path:
    """Where gensim keeps a large file's vectors."""
    return path.with_name(f"{path.name}.vectors.npy")


def _exactly(file: IO[bytes], size: int) -> bytes:
    if len(content := file.read(size)) < size:
        raise EOFError("it is cut short")
    return content


def _word(content: bytes) -> str:
    return content.decode(errors="replace")
