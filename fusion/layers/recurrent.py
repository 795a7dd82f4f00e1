"""Recurrent networks. Each takes x: [rows, steps, width] and mask: [rows, steps], and gives [rows, width]."""

import torch
from torch import Tensor, nn


class Recurrent(nn.Module):
    """The mean of an LSTM's states. Padding comes after a row's steps, and so cannot reach them."""

    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.width, self.lstm = units, nn.LSTM(width, units, batch_first=True)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return (self.lstm(x)[0] * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class AttentiveLSTM(nn.Module):
    """Kleinlein et al. (2020): over a bidirectional LSTM, Σ_t a_t h_t, a = softmax(w tanh(W h))."""

    def __init__(self, width: int, units: int, dropout: float) -> None:
        super().__init__()
        self.width = 2 * units
        self.ahead, self.back = (nn.LSTM(width, units, batch_first=True) for _ in range(2))
        self.score = nn.Sequential(nn.Linear(self.width, units), nn.Tanh(), nn.Linear(units, 1, bias=False))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        h = self._states(x, mask)
        return self.dropout((self._weights(h, mask)[:, None] @ h)[:, 0])

    def attention(self, x: Tensor, mask: Tensor) -> Tensor:
        return self._weights(self._states(x, mask), mask)

    def _states(self, x: Tensor, mask: Tensor) -> Tensor:
        """[rows, steps, 2 × units]. Each row is turned within its own length, which beats packing."""
        ticks = torch.arange(x.shape[1], device=x.device)
        turned = torch.where(mask, mask.sum(1, keepdim=True) - 1 - ticks, ticks)
        places = (turned + x.shape[1] * torch.arange(len(x), device=x.device)[:, None]).ravel()

        def turn(z: Tensor) -> Tensor:
            return z.flatten(0, 1).index_select(0, places).unflatten(0, mask.shape)

        return torch.cat([self.ahead(x)[0], turn(self.back(turn(x))[0])], 2)

    def _weights(self, h: Tensor, mask: Tensor) -> Tensor:
        return self.score(h)[..., 0].float().masked_fill(~mask, -torch.inf).softmax(1)
