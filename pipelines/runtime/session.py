"""What the extraction loop asks of an encoder that is ready to run."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from pipelines.media import BadInput

if TYPE_CHECKING:
    from store.forms import Sparse

Array = NDArray[Any]
REFERENCE, INT8 = "float32", "int8"


class Item(NamedTuple):
    hash: str
    value: Any
    """Whatever the encoder takes: a text, a file's path, a key, a JSON object, or a stored row."""


Encoded = tuple[str, "Array | Sparse | BadInput"]
"""An item's hash, with its vector or why it has none."""
Results = Generator[Encoded, None, None]


@dataclass(frozen=True)
class Session:
    encode: Callable[[Iterable[Item]], Results]
    """Yields one result for each item, in any order, and reads only a bounded number of items ahead."""
    device: str = "CPU"
    precision: str = REFERENCE
    trial: Callable[[Sequence[Item]], Results] | None = None
    """For the fidelity rule, where an item can be hours long: the steps at the start of each."""
    zero_is_sound: bool = False
    """From a network or a user's file, a vector of zeros means that something went wrong."""
    figures: dict[str, float] = field(default_factory=dict)
    """Shares that `encode` has measured so far, by what they are of."""
