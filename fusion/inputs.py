"""Rows for a model. Choosing some of the rows or of the inputs copies no vector."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fusion.tasks import Matrix
from fusion.wholes import Wholes
from store import ReelfuseError
from store.entries import Form

CHUNK_VALUES = 2**23


@dataclass(frozen=True)
class Source:
    values: Any
    """[rows, width]: an array, which may be mapped from disk, or a SciPy CSR array."""
    present: Matrix
    """[rows]. The values of a row that lacks this input are never used."""
    form: Form | None = None
    wholes: Callable[[], Wholes] | None = None
    """Of a sequence, tokens or pixels, whose `values` are only a summary."""

    @property
    def kind(self) -> str:
        return self.form.kind if self.form and self.wholes else "vectors"

    @property
    def sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)


Arrays = Mapping[str, Any] | Sequence[Any] | Matrix | Source


@dataclass(frozen=True)
class Inputs:
    sources: dict[str, Source]
    rows: Matrix

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def widths(self) -> dict[str, int]:
        return {name: source.values.shape[1] for name, source in self.sources.items()}

    @property
    def dense_widths(self) -> dict[str, int]:
        return {name: width for name, width in self.widths.items() if not self.sources[name].sparse}

    @cached_property
    def present(self) -> Matrix:
        """[rows, inputs]."""
        return np.stack([source.present[self.rows] for source in self.sources.values()], 1)

    def take(self, positions: Matrix | slice) -> "Inputs":
        return replace(self, rows=self.rows[positions])

    def only(self, names: Sequence[str]) -> "Inputs":
        return replace(self, sources={name: self.sources[name] for name in names})

    def without(self, name: str) -> "Inputs":
        """The same rows, each of which now lacks this input."""
        source = self.sources[name]
        return replace(self, sources=self.sources | {name: replace(source, present=source.present & False)})

    def portable(self, kinds: Container[str]) -> "Inputs":
        """With the wholes of these kinds loaded and the others dropped, so that it can be sent elsewhere."""

        def loaded(source: Source) -> Source:
            wholes = source.wholes() if source.wholes and source.kind in kinds else None
            return replace(source, wholes=(lambda: wholes) if wholes else None)

        return replace(self, sources={name: loaded(source) for name, source in self.sources.items()})

    def chunks(self) -> Iterator["Inputs"]:
        """The rows in order, as many at a time as fit in some tens of megabytes. Never none at all."""
        step = max(1, CHUNK_VALUES // sum(self.widths.values()))
        return (self.take(slice(start, start + step)) for start in range(0, max(1, len(self)), step))

    def values(self, name: str) -> Any:
        """A copy of one input's rows, with zeros for those that lack it."""
        source = self.sources[name]
        values, present = source.values[self.rows], source.present[self.rows]
        if source.sparse:
            values.data *= np.repeat(present, np.diff(values.indptr))
            return values
        values[~present] = 0
        return np.asarray(values)

    def wholes(self, name: str) -> Wholes:
        """Of all the source's rows, among which `rows` chooses."""
        load = self.sources[name].wholes
        assert load
        return load()


@dataclass(frozen=True)
class Rows:
    x: Inputs
    y: Matrix
    """[rows, labels]."""
    groups: Matrix
    """A number for each row. Rows with the same one are never parted."""

    def __len__(self) -> int:
        return len(self.y)

    def take(self, positions: Matrix) -> "Rows":
        return Rows(self.x.take(positions), self.y[positions], self.groups[positions])

    def only(self, names: Sequence[str]) -> "Rows":
        return replace(self, x=self.x.only(names))

    def portable(self, kinds: Container[str]) -> "Rows":
        return replace(self, x=self.x.portable(kinds))


def as_inputs(x: Arrays) -> Inputs:
    """Check plain arrays, in which a row of NaN is a missing modality. Nameless ones are numbered."""
    listed: Any = [x] if hasattr(x, "shape") or isinstance(x, Source) else x
    named = {str(name): one for name, one in (x.items() if isinstance(x, Mapping) else enumerate(listed))}
    matrices = {name: one.values if isinstance(one, Source) else _matrix(one) for name, one in named.items()}
    shapes = [matrix.shape for matrix in matrices.values()]
    if any(len(shape) != 2 for shape in shapes) or len({shape[0] for shape in shapes}) != 1:
        raise ReelfuseError(
            f"Each input must be a matrix with the same number of rows; got shapes {shapes}. "
            "Other forms go through fusion.sequences, fusion.tokens or fusion.pixels."
        )
    sources = {
        name: named[name] if isinstance(named[name], Source) else Source(matrix, _present(name, matrix))
        for name, matrix in matrices.items()
    }
    return Inputs(sources, np.arange(shapes[0][0]))


def _matrix(given: Any) -> Any:
    if hasattr(given, "tocsr"):
        from scipy.sparse import csr_array

        return csr_array(given, dtype=np.float32)
    return np.asarray(given, np.float32)


def _present(name: str, matrix: Any) -> Matrix:
    if not isinstance(matrix, np.ndarray):
        if not np.isfinite(matrix.data).all():
            raise ReelfuseError(
                f"Input '{name}' holds NaN or infinity. A missing sparse row is an empty one."
            )
        return np.diff(matrix.indptr) > 0
    present = np.isfinite(matrix.sum(1, np.float64))
    for row in (row for row in np.flatnonzero(~present) if not np.isnan(matrix[row]).all()):
        raise ReelfuseError(
            f"Row {row + 1} of input '{name}' is partly NaN or infinite. "
            "To mark a missing modality, fill the whole row with NaN."
        )
    return present
