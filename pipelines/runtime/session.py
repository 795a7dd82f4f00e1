"""What the extraction loop asks of an encoder that is ready to run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pipelines.media import BadInput

Array = NDArray[Any]


class Item(NamedTuple):
    hash: str
    value: str
    """The text itself, or the path of a file."""


Encoded = tuple[str, Array | BadInput]
"""An item's hash, with its vector or why it has none."""


@dataclass(frozen=True)
class Session:
    encode: Callable[[Iterable[Item]], Iterator[Encoded]]
    """Yields one result for each item, in any order, and reads only a bounded number of items ahead."""
    device: str
    precision: str
