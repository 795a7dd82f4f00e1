"""Sequences, tokens and pixels as they are, for the models that read more than their summary."""

from dataclasses import dataclass

import numpy as np

from fusion.tasks import Matrix

SAMPLED_VALUES = 2**24


@dataclass(frozen=True)
class Wholes:
    flat: Matrix
    """All rows' steps, end to end: vectors, token ids, or for pixels the one picture. It may be on disk."""
    starts: Matrix
    lengths: Matrix
    """[rows]. 0 for a row that lacks this input."""

    def steps(self, rows: Matrix) -> Matrix:
        """A copy of these rows' steps, end to end."""
        lengths = self.lengths[rows]
        shifts = np.repeat(self.starts[rows] - (np.cumsum(lengths) - lengths), lengths)
        return np.asarray(self.flat[shifts + np.arange(len(shifts))])

    def each(self, rows: Matrix) -> list[Matrix]:
        return [self.flat[self.starts[row] : self.starts[row] + self.lengths[row]] for row in rows]

    def sample(self, rows: Matrix) -> Matrix:
        """The steps of evenly spaced rows: enough for a mean and a deviation."""
        rows = rows[self.lengths[rows] > 0]
        return self.steps(rows[:: 1 + self.lengths[rows].sum() * self.flat[:1].size // SAMPLED_VALUES])
