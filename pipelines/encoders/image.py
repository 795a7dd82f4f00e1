"""Encoders `image`, the features of any timm, torchvision or Hugging Face image model, and `pixels`."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, TypeAdapter

from pipelines.concurrency import CORES, map_ahead
from pipelines.encoders.encoder import Context, Encoder, Takes
from pipelines.encoders.quantizable import Quantizable
from pipelines.encoders.weights import Weights
from pipelines.media import BadInput, files
from pipelines.runtime import pieces
from pipelines.runtime.engines import Engine
from pipelines.runtime.graphs import Built
from pipelines.runtime.pieces import Piece
from pipelines.runtime.session import Encoded, Item, Results, Session

if TYPE_CHECKING:
    from pipelines.media.image import Framing

Rate = Annotated[float, Field(gt=0, le=120)]
"""Frames a second."""
Side = Annotated[int, Field(ge=8, le=1024)]


class ImageEncoder(Quantizable):
    name = "image"

    rate: Rate = 1

    @property
    def takes(self) -> Takes:
        return "files"

    def sessions_on(self, engine: Engine) -> list[Session]:
        from pipelines.media.image import Framing

        framing = TypeAdapter(Framing).validate_python(engine.recipe)
        rows = 128 if engine.likes_large_batches else 4
        return [
            pieces.session(
                engine, precision, partial(pictures, framing, self.rate, reduced), rows, self.sequence
            )
            for precision in engine.precisions
            for reduced in (True, False)
        ]

    def build(self, weights: Weights) -> Built:
        from pipelines.encoders.networks.image import build

        return build(weights, self.model)


class Pixels(Encoder):
    """A picture's own bytes at one size, for the models that train end to end."""

    name = "pixels"

    size: tuple[Side, Side] = (160, 256)
    """Width and height. The default is that of MM-IMDb's paper."""
    fit: Literal["crop", "squeeze"] = "crop"

    @property
    def takes(self) -> Takes:
        return "files"

    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        return [Session(self._encode, precision="uint8")]

    def _encode(self, items: Iterable[Item]) -> Results:
        from pipelines.media import stills
        from pipelines.media.image import filling

        framing = filling(self.size, crop=self.fit == "crop")

        def decode(item: Item) -> Encoded:
            try:
                [pixels] = files.decoded(item.value, item.hash, stills.of_picture, framing)
            except BadInput as error:
                return item.hash, error.with_traceback(None)
            return item.hash, pixels

        return map_ahead(decode, items, CORES)


def pictures(framing: "Framing", rate: float, reduced: bool, item: Item) -> Iterator[Piece]:
    """A picture, or a video's frames."""
    from pipelines.media import stills

    return map(Piece, files.decoded(item.value, item.hash, stills.of_either, framing, reduced, rate))
