"""Optical flow networks, as their own libraries build them."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipelines.encoders.networks.loading import loading
from pipelines.runtime.graphs import Built
from store.errors import needing

# Named, since a library's default may move on to other weights.
RAFT = {"raft": ("raft_large", "C_T_SKHT_V2"), "raft_small": ("raft_small", "C_T_V2")}
LITEFLOWNET = "sintel"


class Fields(nn.Module):
    def __init__(self, network: Any, is_raft: bool, grid: int) -> None:
        super().__init__()
        self.network, self.is_raft, self.grid = network, is_raft, grid

    def forward(self, pairs: Tensor) -> Tensor:
        """pairs: [rows, 2, side, side, RGB] of uint8. Returns [rows, grid × grid × 2], in sides."""
        frames = pairs.permute(0, 1, 4, 2, 3) / 255
        if self.is_raft:
            flow = self.network(*(2 * frames - 1).unbind(1))[-1]
        else:  # ptlflow takes BGR.
            flow = self.network({"images": frames.flip(2)})["flows"][:, 0]
        cells = functional.adaptive_avg_pool2d(flow, self.grid) / pairs.shape[2]
        return cells.permute(0, 2, 3, 1).flatten(1)


def build(name: str, checkpoint: Path | None, grid: int) -> Built:
    with loading(checkpoint.name if checkpoint else name, "an optical flow"):
        if name in RAFT:
            from torchvision import models

            architecture, published = RAFT[name]
            network = models.get_model(architecture, weights=None if checkpoint else published)
        else:
            with needing("liteflownet"):
                import ptlflow
            network = ptlflow.get_model(name)
        if checkpoint:
            state = torch.load(checkpoint, "cpu", weights_only=True)
            network.load_state_dict(state.get("state_dict", state))
        elif name not in RAFT:
            url = network.pretrained_checkpoints[LITEFLOWNET]
            state = torch.hub.load_state_dict_from_url(url, None, "cpu", check_hash=True, weights_only=True)
            network.load_state_dict(state["state_dict"])
    return Built(Fields(network, name in RAFT, grid).eval(), {}, [], free_axes=1)
