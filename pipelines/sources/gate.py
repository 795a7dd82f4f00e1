"""Source `synthetic-gate`: the GMU paper's task, where a hidden switch says which input holds the class."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pipelines.sources.reading import Reading, numbered
from pipelines.sources.source import Source

# The paper gives neither its means nor its probabilities. Ours are even odds, and clusters of unit variance
# whose means are drawn within EXTENT of 0, at least APART from each other.
EXTENT, APART = 8, 5

Array = NDArray[Any]


class Sample(NamedTuple):
    visual: Array
    text: Array
    classes: Array
    switch: Array
    """True where the visual input holds the class and the text is noise."""


def sample(seed: int, rows_per_class: int, dimensions: int) -> Sample:
    chance = np.random.default_rng(seed)
    visual_means, text_means = _means(chance, dimensions), _means(chance, dimensions)
    classes = chance.permutation(np.repeat([0, 1], rows_per_class))
    switch = chance.random(len(classes)) < 0.5
    visual, text = chance.normal(size=(2, len(classes), dimensions))
    return Sample(
        visual + visual_means[np.where(switch, classes, 2)],
        text + text_means[np.where(switch, 2, classes)],
        classes,
        switch,
    )


def _means(chance: np.random.Generator, dimensions: int) -> Array:
    """Of the two classes, and of the noise."""
    while True:
        means = chance.uniform(-EXTENT, EXTENT, (3, dimensions))
        if np.linalg.norm(means - np.roll(means, 1, 0), axis=1).min() >= APART:
            return means


class GateSource(Source):
    rows_per_class: int = Field(334, ge=10, le=1_000_000)

    @property
    def description(self) -> str:
        return "the GMU paper's synthetic task"

    def read(self, reading: Reading) -> str:
        drawn = sample(self.seed, self.rows_per_class, dimensions=1)
        columns = {
            "id": "VARCHAR",
            "visual": "DOUBLE",
            "text": "DOUBLE",
            "label": "BOOLEAN",
            "switch": "BOOLEAN",
        }
        values = (drawn.visual[:, 0], drawn.text[:, 0], drawn.classes == 1, drawn.switch)
        rows = zip(map(str, range(len(drawn.classes))), *(one.tolist() for one in values), strict=True)
        return numbered(reading.table((dict(zip(columns, row, strict=True)) for row in rows), columns))
