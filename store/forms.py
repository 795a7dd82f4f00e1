"""What a row of an embedding can be, and how each form lies in Arrow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from store.entries import Form

Array = NDArray[Any]


@dataclass(frozen=True)
class Sparse:
    indices: Array
    values: Array
    width: int

    @property
    def nbytes(self) -> int:
        return 8 * len(self.values)


Row = Array | Sparse
"""A vector [width], a sequence [steps, width], tokens [steps] of integers, or pixels [height, width, 3]."""


def form_of(row: Row) -> Form:
    if isinstance(row, Sparse):
        return Form(kind="sparse", shape=[row.width])
    if row.ndim == 3:
        return Form(kind="pixels", shape=list(row.shape))
    if row.dtype.kind == "i":
        return Form(kind="tokens", shape=[])
    return Form(kind="dense" if row.ndim == 1 else "sequence", shape=[row.shape[-1]])


def to_arrow(form: Form, rows: Sequence[Any] | Array) -> pa.Array:
    match form.kind:
        case "dense":
            return fixed_lists(np.asarray(rows, np.float32))
        case "sequence":
            return pa.ListArray.from_arrays(
                _offsets(rows), fixed_lists(np.concatenate(rows, dtype=np.float32))
            )
        case "tokens":
            return pa.ListArray.from_arrays(_offsets(rows), np.concatenate(rows, dtype=np.int32))
        case "pixels":
            return pa.array([row.tobytes() for row in rows], pa.binary())
        case "sparse":
            indices, values = [row.indices for row in rows], [row.values for row in rows]
            return pa.MapArray.from_arrays(
                _offsets(values),
                pa.array(np.concatenate(indices, dtype=np.int32)),
                pa.array(np.concatenate(values, dtype=np.float32)),
            )


def from_arrow(form: Form, column: pa.Array) -> Any:
    """An array with a row for each; a SciPy CSR array; or, for rows of many lengths, a list of arrays."""
    if form.kind == "dense":
        return column.flatten().to_numpy().reshape(-1, form.width)
    if form.kind == "pixels":
        pictures = [np.frombuffer(one.as_buffer(), np.uint8) for one in column]
        return np.array(pictures, np.uint8).reshape(-1, *form.shape)
    offsets = column.offsets.to_numpy() if len(column) else np.zeros(1, np.int32)
    if form.kind == "sparse":
        from scipy.sparse import csr_array

        values, indices = (part.to_numpy()[offsets[0] : offsets[-1]] for part in (column.items, column.keys))
        return csr_array((values.copy(), indices.copy(), offsets - offsets[0]), (len(column), form.width))
    steps = column.flatten()
    flat = steps.to_numpy() if form.kind == "tokens" else steps.flatten().to_numpy().reshape(-1, form.width)
    return np.split(flat, offsets[1:] - offsets[0])[:-1]


def magnitudes(form: Form, column: pa.Array) -> Array:
    """A number for each row, which is finite only if all its values are, and 0 only if they all are."""
    if form.kind in ("tokens", "pixels"):
        return np.ones(len(column))
    rows = from_arrow(form, column)
    if form.kind == "sequence":
        return np.array([np.abs(row).max() for row in rows])
    return abs(rows).sum(1) if form.kind == "sparse" else np.maximum(rows.max(1), -rows.min(1))


def fixed_lists(matrix: Array) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1])


def _offsets(rows: Sequence[Array] | Array) -> pa.Array:
    return pc.cumulative_sum_checked(pa.array([0, *map(len, rows)], pa.int32()))
