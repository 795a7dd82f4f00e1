"""Encoder `image`: the pooled features of any timm, torchvision or Hugging Face image model."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from pipelines.concurrency import map_ahead
from pipelines.encoders.encoder import Encoder
from pipelines.encoders.weights import Weights
from pipelines.media import BadInput, files
from pipelines.runtime.engines import Engine, best_engine
from pipelines.runtime.graphs import Built, Model, Tensors
from pipelines.runtime.session import Encoded, Item, Session

if TYPE_CHECKING:
    from pipelines.media.image import Framing

MAX_DECODERS = 16


class ImageEncoder(Encoder):
    name = "image"
    takes = "files"
    implementation = 1

    def sessions(self, weights: Weights, fingerprint: str) -> list[Session]:
        from pipelines.media.image import Framing

        engine = best_engine(Model(self.model, fingerprint, partial(self._build, weights)))
        framing = TypeAdapter(Framing).validate_python(engine.recipe)
        return [
            Session(partial(_encode, engine, precision, framing, reduced), engine.device, precision)
            for precision in engine.precisions
            for reduced in (True, False)
        ]

    def _build(self, weights: Weights) -> Built:
        from pipelines.encoders.image_models import build

        return build(weights, self.model)


def _encode(
    engine: Engine, precision: str, framing: "Framing", reduced: bool, items: Iterable[Item]
) -> Iterator[Encoded]:
    from pipelines.media.image import pixels

    rows = 128 if engine.likes_large_batches else 4
    failed: deque[Encoded] = deque()

    def decode(item: Item) -> Encoded:
        try:
            return item.hash, pixels(files.read(item.value, item.hash), framing, reduced)
        except BadInput as error:
            return item.hash, BadInput(str(error))  # Without the traceback, which holds the picture.

    def prepared() -> Iterator[tuple[list[str], Tensors]]:
        decoded = map_ahead(decode, items, min(os.cpu_count() or 1, MAX_DECODERS), ahead=max(32, 2 * rows))
        while batch := dict(islice(decoded, rows)):
            good = {key: picture for key, picture in batch.items() if not isinstance(picture, BadInput)}
            failed.extend((key, error) for key, error in batch.items() if key not in good)
            if good:
                yield list(good), (np.stack(list(good.values())),)

    for keys, vectors in engine.run(prepared(), precision):
        yield from zip(keys, vectors, strict=True)
        while failed:
            yield failed.popleft()
    yield from failed
