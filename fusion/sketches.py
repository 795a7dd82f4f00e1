"""Sketches (Dąbrowski et al., 2020): which side of random hyperplanes a vector lies on."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from fusion.tasks import Matrix


def _power_of_two(width: int) -> int:
    if width & (width - 1):
        raise ValueError("it must be a power of two, such as 128 or 512")
    return width


Width = Annotated[int, Field(ge=2, le=2**16), AfterValidator(_power_of_two)]
Depth = Annotated[int, Field(ge=1, le=4096)]


@dataclass(frozen=True)
class Sketcher:
    planes: Matrix
    """[values, depth, log2(width)]."""
    medians: Matrix

    @classmethod
    def fit(cls, blocks: Iterable[Any], values: int, depth: int, width: int, seed: int) -> "Sketcher":
        """Each hyperplane passes through the median of the train rows, so that it halves them."""
        shape = (values, depth, width.bit_length() - 1)
        planes = np.random.default_rng(seed).standard_normal(shape, np.float32)
        return cls(planes, np.median(np.concatenate([_project(block, planes) for block in blocks]), 0))

    def bits(self, x: Any) -> Matrix:
        """The binarized sketch: [rows, depth × log2(width)] of 0 and 1."""
        return (_project(x, self.planes) > self.medians).astype(np.float32)

    def cells(self, x: Any) -> Any:
        """The sketch: `depth` one-hot codes of size `width`, side by side in a CSR array."""
        from scipy.sparse import csr_array

        _, depth, bits = self.planes.shape
        codes = self.bits(x).reshape(-1, depth, bits).astype(np.int32) @ (1 << np.arange(bits))
        columns = (codes + (np.arange(depth) << bits)).ravel()
        ones, starts = np.ones(len(columns), np.float32), depth * np.arange(len(codes) + 1)
        return csr_array((ones, columns, starts), (len(codes), depth << bits))


def _project(x: Any, planes: Matrix) -> Matrix:
    """In doubles, rounded. The row at the median would otherwise change sides with its batch."""
    return (x @ planes.reshape(len(planes), -1).astype(np.float64)).astype(np.float32)
