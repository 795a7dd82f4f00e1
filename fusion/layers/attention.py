"""Attention over modalities: each input is a token."""

import torch
from torch import Tensor, nn

from fusion.layers.heads import Projections

HEADS = 4
# Finite, so that a row with no input at all gets even weights over zeros rather than NaN.
MASKED = -1e4


class ModalityAttention(nn.Module):
    """The tokens attend to each other, and then each head takes its own weighted mean of them."""

    def __init__(self, widths: list[int], hidden: int) -> None:
        super().__init__()
        self.width = -(-hidden // HEADS) * HEADS
        self.project = Projections(widths, self.width)
        self.attend = nn.MultiheadAttention(self.width, HEADS, batch_first=True)
        self.score = nn.Linear(self.width, HEADS)

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        tokens, weights = self._attended(x, present)
        return (weights[..., None] * tokens.unflatten(2, (HEADS, -1))).sum(1).flatten(1)

    def shares(self, x: list[Tensor], present: Tensor) -> Tensor:
        return self._attended(x, present)[1].mean(2)

    def _attended(self, x: list[Tensor], present: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens, [rows, k, width], and their weights, [rows, k, heads]."""
        h = torch.tanh(self.project(x, present))
        mask = (MASKED * ~present).to(h.dtype)
        h = h + self.attend(h, h, h, key_padding_mask=mask)[0]
        return h, (self.score(h) + mask[..., None]).softmax(1) * present[..., None]
