"""Encoder `flow`: optical flow between sampled frames, reduced by PCA."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from pipelines.encoders.encoder import Context, Encoder, Fitted, Takes
from pipelines.encoders.image import Rate
from pipelines.encoders.pca import PCA
from pipelines.media import files
from pipelines.runtime import pieces
from pipelines.runtime.engines import torch_devices
from pipelines.runtime.pieces import Piece
from pipelines.runtime.session import Array, Item, Session

SIDE = 256
"""Frames are squeezed to a square, so a video's resolution does not matter."""
GRID = 16
"""A field is [rows, columns, (right, down)]: each cell's mean motion, in frame widths and heights."""


class Flow(Encoder):
    name = "flow"
    locations = ("weights",)

    model: Literal["dis", "raft", "raft_small", "liteflownet"] = "dis"
    weights: str | None = None
    """A network's checkpoint, in place of the download."""
    rate: Rate = 3
    dimensions: int = Field(128, ge=0, le=2 * GRID**2)
    """0 keeps the fields as they are."""
    sequence: bool = False

    @model_validator(mode="after")
    def _weights_need_a_network(self) -> Self:
        if self.weights and self.model == "dis":
            raise ValueError("DIS has no weights. Say which network they are for, as `model`")
        return self

    @property
    def takes(self) -> Takes:
        return "files"

    @property
    def title(self) -> str:
        return f"{self.model} optical flow"

    @property
    def then(self) -> Fitted | None:
        return PCA(dimensions=self.dimensions, sequence=self.sequence) if self.dimensions else None

    def identity(self, context: Context) -> dict[str, Any]:
        """Of the fields, which every PCA of them shares."""
        identity = super().identity(context) | {"sequence": self._keeps_steps, "dimensions": 0}
        return identity | ({"weights": context.file(self.weights)[1]} if self.weights else {})

    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        if self.model == "dis":
            encode = partial(pieces.encode, pieces.plain(np.asarray), self._dis, 16, self._keeps_steps)
            return [Session(encode, zero_is_sound=True)]
        from pipelines.encoders.networks.flow import build
        from pipelines.runtime.replicas import TorchEngine

        checkpoint = context.file(self.weights)[0] if self.weights else None
        engine = TorchEngine(build(self.model, checkpoint, GRID), torch_devices())
        run, rows = partial(engine.run, precision="float32"), 16 if engine.likes_large_batches else 1
        return [Session(partial(pieces.encode, run, self._colour, rows, self._keeps_steps), engine.device)]

    @property
    def _keeps_steps(self) -> bool:
        return self.sequence or self.dimensions > 0

    def _pairs(self, item: Item, grey: bool) -> Iterator[tuple[Array, Array]]:
        from pipelines.media import video

        return pairwise(files.decoded(item.value, item.hash, video.frames, self.rate, SIDE, grey))

    def _colour(self, item: Item) -> Iterator[Piece]:
        return (Piece(np.stack(pair)) for pair in self._pairs(item, grey=False))

    def _dis(self, item: Item) -> Iterator[Piece]:
        """Dense inverse search (Kroeger et al., 2016), which needs no weights."""
        import cv2

        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        for before, after in self._pairs(item, grey=True):
            field = search.calc(before, after, None)  # type: ignore[call-overload]
            yield Piece(cv2.resize(field, (GRID, GRID), interpolation=cv2.INTER_AREA).ravel() / SIDE)
