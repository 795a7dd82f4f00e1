"""Rows of any form as one input. Each row gets a summary, for the models that take a vector."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from fusion.inputs import Source
from fusion.tasks import Matrix
from fusion.wholes import Wholes
from store import ReelfuseError
from store.entries import Form

Batches = Callable[[], Iterable[tuple[Any, Any]]]
"""From the start at each call: positions, with their rows as `store.matrix` gives them."""
Allocate = Callable[[tuple[int, ...], Any], Matrix]
"""Zeros of a shape and a type."""
THUMBNAIL, SAMPLES_PER_CELL = 8, 4
STEP_TYPES = {"sequence": np.float32, "tokens": np.int32, "pixels": np.uint8}


def gathered(form: Form, count: int, batches: Batches, allocate: Allocate = np.zeros) -> Source:
    """The shape of tokens is the size of their vocabulary. Wholes are read only if a model asks for them."""
    width = 3 * THUMBNAIL**2 if form.kind == "pixels" else form.width
    sparse = form.kind in ("sparse", "tokens")
    values = None if sparse else allocate((count, width), np.float32)
    lengths, blocks = np.zeros(count, np.int64), []
    for rows, batch in batches():
        lengths[rows] = list(map(len, batch)) if form.kind in ("sequence", "tokens") else 1
        if values is None:
            blocks.append((rows, _summaries(form, batch)))
        else:
            values[rows] = _summaries(form, batch)
    wholes = cache(partial(_wholes, form, lengths, batches, allocate)) if form.kind in STEP_TYPES else None
    return Source(_stacked(blocks, count, width) if sparse else values, lengths > 0, form, wholes)


def sequences(rows: Sequence[Any]) -> Source:
    """An input with an array of [steps, width] for each row. None is a missing modality."""
    return _of_plain("sequence", rows, axes=2)


def tokens(rows: Sequence[Any], vocabulary: int) -> Source:
    """An input with a list of ids from 0 to `vocabulary` - 1 for each row. None is a missing modality."""
    return _of_plain("tokens", rows, axes=1, vocabulary=vocabulary)


def pixels(rows: Sequence[Any]) -> Source:
    """An input with an array of [height, width, 3], from 0 to 255, for each row, or None."""
    return _of_plain("pixels", rows, axes=3)


def _of_plain(kind: Any, given: Sequence[Any], axes: int, vocabulary: int = 0) -> Source:
    rows = {n: np.asarray(row) for n, row in enumerate(given) if row is not None and len(row)}
    shapes = {row.shape[kind != "pixels" :] for row in rows.values()}
    if len(shapes) != 1 or any(row.ndim != axes for row in rows.values()):
        raise ReelfuseError(f"Rows of {kind} need {axes} axes and one width. These have {sorted(shapes)}.")
    shape, limit = list(shapes.pop()) or [vocabulary], vocabulary or 256
    if kind == "pixels" and shape[2] != 3:
        raise ReelfuseError(f"A picture is [height, width, 3], not {shape}.")
    for n, row in rows.items():
        if kind == "sequence" and not np.isfinite(row).all():
            raise ReelfuseError(f"Row {n + 1} holds NaN or infinity. A missing row is None.")
        if kind != "sequence" and (row.dtype.kind not in "iu" or row.min() < 0 or row.max() >= limit):
            raise ReelfuseError(f"Row {n + 1} of the {kind} must hold whole numbers from 0 to {limit - 1}.")
    return gathered(Form(kind=kind, shape=shape), len(given), lambda: [(list(rows), list(rows.values()))])


def _summaries(form: Form, batch: Any) -> Any:
    if form.kind == "sequence":
        return [steps.mean(0) for steps in batch]
    if form.kind == "tokens":
        from scipy.sparse import csr_array

        ids, starts = np.concatenate(batch), np.cumsum([0, *map(len, batch)])
        counts = csr_array((np.ones(len(ids), np.float32), ids, starts), (len(batch), form.width))
        counts.sum_duplicates()
        return counts.sign()
    if form.kind == "pixels":
        side = THUMBNAIL * SAMPLES_PER_CELL
        down, across = (((np.arange(side) + 0.5) * size / side).astype(int) for size in form.shape[:2])
        cells = np.array([picture[down][:, across] for picture in batch])
        cells = cells.reshape(len(batch), *(THUMBNAIL, SAMPLES_PER_CELL) * 2, 3)
        return cells.mean((2, 4), np.float32).reshape(len(batch), -1)
    return batch


def _stacked(blocks: list[tuple[Any, Any]], count: int, width: int) -> Any:
    from scipy.sparse import csr_array, vstack

    places, done = np.zeros(count, int), 1
    for rows, _ in blocks:
        places[rows] = np.arange(done, done := done + len(rows))
    return vstack([csr_array((1, width), dtype=np.float32), *(block for _, block in blocks)], "csr")[places]


def _wholes(form: Form, lengths: Matrix, batches: Batches, allocate: Allocate) -> Wholes:
    step = [] if form.kind == "tokens" else form.shape
    flat, starts = allocate((int(lengths.sum()), *step), STEP_TYPES[form.kind]), np.cumsum(lengths) - lengths
    for rows, batch in batches():
        for row, steps in zip(rows, batch, strict=True):
            flat[starts[row] : starts[row] + lengths[row]] = steps
    return Wholes(flat, starts, lengths)
