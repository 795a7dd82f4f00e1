"""Encoder `paint`: a text's values, three to a square of one colour, drawn on its picture."""

from collections.abc import Iterable

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from fusion.estimator import Estimator
from fusion.fits import restored
from fusion.inputs import Inputs
from fusion.scaling import dense
from pipelines.encoders.fused import Joined, batches, features
from pipelines.runtime.session import Array, Item, Results
from store import ReelfuseError
from store.states import State

SAMPLE = 4096
# So that a few outliers do not leave every other row the same grey.
RANGE = (0.5, 99.5)
GREY = 128


class Paint(Joined):
    name = "paint"

    onto: str
    """An embedding of pixels."""
    slice: float = Field(0.5, gt=0, le=1)
    superpixel: PositiveInt = 4
    """The side of a square, in pixels."""
    cover: float = Field(0.5, gt=0, le=1)
    """The most of the picture's height that may be painted."""
    word: tuple[PositiveInt, PositiveInt] = (2, 2)
    """Of a sequence: the squares across and down that each step gets, for its first values."""
    gap: NonNegativeInt = 2
    """Of a sequence: the pixels between two steps."""

    @property
    def joins(self) -> list[str]:
        return [self.onto]

    def fit(self, network: Estimator | None, train: Inputs) -> State:
        if train.sources[self.onto].kind != "pixels":
            raise ReelfuseError(f"`onto` must be made by encoder `pixels`, and '{self.onto}' is not.")
        told = train.take(self._has_text(network, train))
        values = np.concatenate(self._values(network, told.take(np.s_[:: 1 + len(told) // SAMPLE])))
        low, high = np.percentile(values, RANGE, 0)
        learnt = {"network": network and network.state()}
        return learnt | {"low": low, "span": np.where(high > low, high - low, 1)}

    def encode(self, state: State, items: Iterable[Item]) -> Results:
        """A row with no picture is painted on grey, and one with no text is its bare picture."""
        network = state["network"] and restored(state["network"])
        for hashes, x in batches(items):
            canvases, told = x.wholes(self.onto), self._has_text(network, x)
            values = iter(self._values(network, x.take(told)))
            for key, given, has_text in zip(hashes, canvases.each(x.rows), told, strict=True):
                picture = np.array(given[0]) if len(given) else np.full(given.shape[1:], GREY, np.uint8)
                if has_text:
                    shades = ((next(values) - state["low"]) / state["span"]).clip(0, 1) * 255
                    self._draw(picture, shades.round().astype(np.uint8), self._by_step(network, x))
                yield key, picture

    def _has_text(self, network: Estimator | None, x: Inputs) -> Array:
        return np.asarray(x.only(list(network.fitted.widths)).present.any(1) if network else x.present[:, 0])

    def _by_step(self, network: Estimator | None, x: Inputs) -> bool:
        return not network and next(iter(x.sources.values())).kind == "sequence"

    def _values(self, network: Estimator | None, x: Inputs) -> list[Array]:
        """For each row, [steps, values]. Without a network, they are the first input's own."""
        name = next(iter(x.sources))
        if self._by_step(network, x):
            return [steps[:, : 3 * self.word[0] * self.word[1]] for steps in x.wholes(name).each(x.rows)]
        if not network and x.sources[name].kind != "vectors":
            raise ReelfuseError(
                f"'{name}' holds {x.sources[name].kind}. Paint `from` a network that reads it."
            )
        return list((features(network, x) if network else dense(x.values(name)))[:, None])

    def _draw(self, picture: Array, shades: Array, by_step: bool) -> None:
        """Left to right and top to bottom. A text's steps end where the room does; a vector has to fit."""
        (across, down), gap = (self.word, self.gap) if by_step else ((1, 1), 0)
        filled = np.pad(shades, [(0, 0), (0, -shades.shape[1] % (3 * across * down))])
        tiles = filled.reshape(-1, down, across, 3).repeat(self.superpixel, 1).repeat(self.superpixel, 2)
        height, width = tiles.shape[1] + gap, tiles.shape[2] + gap
        columns, lines = (picture.shape[1] + gap) // width, int(self.cover * len(picture) + gap) // height
        if columns * lines < (1 if by_step else len(tiles)):
            raise ReelfuseError(
                f"{shades.shape[1]:,} values do not fit on {picture.shape[1]}×{len(picture)} pixels. "
                "Lower `superpixel`, raise `cover`, or paint fewer values."
            )
        line, column = np.divmod(np.arange(min(len(tiles), columns * lines)), columns)
        ys = (line * height)[:, None, None] + np.arange(height - gap)[:, None]
        picture[ys, (column * width)[:, None, None] + np.arange(width - gap)] = tiles[: len(line)]
