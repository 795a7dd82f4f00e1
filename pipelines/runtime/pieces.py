"""Items that a model reads a piece at a time, such as a video's frames: cut, batched and rejoined."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from pipelines.concurrency import CORES, interleave
from pipelines.media import BadInput
from pipelines.runtime.engines import Engine
from pipelines.runtime.fidelity import SAMPLE
from pipelines.runtime.graphs import Tensors
from pipelines.runtime.session import Array, Item, Results, Session

MAX_VALUES = 2**26


class Piece(NamedTuple):
    tensor: Array
    share: float = 1.0
    """How much of it is not padding. Only that share of the steps that the model gives is kept."""


Cut = Callable[[Item], Iterable[Piece]]
Run = Callable[[Iterable[tuple[Any, Tensors]]], Iterator[tuple[Any, Array]]]
Event = tuple[str, float | BadInput | None]
"""For an item's hash: the share of its next piece, why it stopped, or None for its end."""


class Steps:
    """One item's steps so far: all of them, or just their sum."""

    def __init__(self, sequence: bool) -> None:
        self._sequence = sequence
        self._kept: list[Array] = []
        self._sum: Any = 0.0
        self._count = self._values = 0

    def add(self, steps: Array) -> None:
        self._count, self._values = self._count + len(steps), self._values + steps.size
        if not self._sequence:
            self._sum += steps.sum(0, np.float64)
        elif self._values <= MAX_VALUES:
            self._kept.append(steps)

    def result(self) -> Array | BadInput:
        if not self._count:
            return BadInput("too short to give a vector")
        if not self._sequence:
            return (self._sum / self._count).astype(np.float32)
        if self._values > MAX_VALUES:
            return BadInput(f"a sequence of more than {MAX_VALUES:,} values")
        return np.concatenate(self._kept)


def session(engine: Engine, precision: str, cut: Cut, rows: int, sequence: bool) -> Session:
    run = partial(engine.run, precision=precision)

    def trial(items: Sequence[Item]) -> Results:
        each = math.ceil(SAMPLE / len(items))
        return encode(run, lambda item: islice(cut(item), each), rows, True, items)

    return Session(partial(encode, run, cut, rows, sequence), engine.device, precision, trial)


def encode(run: Run, cut: Cut, rows: int, sequence: bool, items: Iterable[Item]) -> Results:
    """Each core decodes an item of its own, and no more than a few batches wait for the model."""
    so_far: dict[str, Steps] = defaultdict(partial(Steps, sequence))
    waiting: list[Event] = []

    def pieces(item: Item) -> Iterator[tuple[str, Piece | BadInput | None]]:
        try:
            yield from ((item.hash, piece) for piece in cut(item))
            yield item.hash, None
        except BadInput as error:
            yield item.hash, type(error)(str(error))  # Without the traceback, which holds the media.

    def batches(
        found: Iterable[tuple[str, Piece | BadInput | None]],
    ) -> Iterator[tuple[list[Event], Tensors]]:
        tensors: list[Array] = []

        def batch() -> tuple[list[Event], Tensors]:
            whole = waiting.copy(), (np.stack(tensors),)
            waiting.clear()
            tensors.clear()
            return whole

        for key, piece in found:
            if isinstance(piece, Piece):
                if tensors and (len(tensors) == rows or tensors[0].shape != piece.tensor.shape):
                    yield batch()
                tensors.append(piece.tensor)
            waiting.append((key, piece.share if isinstance(piece, Piece) else piece))
        if tensors:
            yield batch()

    def settle(events: list[Event], outputs: Iterator[Array]) -> Results:
        for key, event in events:
            if event is None or isinstance(event, BadInput):
                steps = so_far.pop(key, Steps(sequence))
                yield key, event or steps.result()
            else:
                output = np.atleast_2d(next(outputs))
                so_far[key].add(output[: math.ceil(event * len(output))])

    with closing(interleave(pieces, items, CORES, ahead=max(32, 2 * rows))) as found:
        for events, outputs in run(batches(found)):
            yield from settle(events, iter(outputs))
    yield from settle(waiting, iter([]))


def plain(function: Callable[[Array], Array]) -> Run:
    """For a model that is just a function of a batch."""
    return lambda batches: ((tag, function(tensors[0])) for tag, tensors in batches)
