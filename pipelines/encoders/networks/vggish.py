"""VGGish's network, with its layers named as in the published torch checkpoint."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pipelines.encoders.networks.loading import loading
from pipelines.runtime.graphs import Built

BLOCKS = [(1, 64), (64, 128), (128, 256, 256), (256, 512, 512)]
DENSE = (6 * 4 * 512, 4096, 4096, 128)


class VGGish(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features, self.embeddings = nn.Sequential(), nn.Sequential()
        for block in BLOCKS:
            for sizes in pairwise(block):
                self.features += nn.Sequential(nn.Conv2d(*sizes, 3, padding=1), nn.ReLU())
            self.features.append(nn.MaxPool2d(2))
        for sizes in pairwise(DENSE):
            self.embeddings += nn.Sequential(nn.Linear(*sizes), nn.ReLU())

    def forward(self, patches: Tensor) -> Tensor:
        """patches: [rows, 96 frames, 64 bands]. Returns [rows, 128]."""
        maps = self.features(patches[:, None].to(next(self.parameters()).dtype))
        # The weights come from TensorFlow, which flattens with the channels last.
        return self.embeddings(maps.permute(0, 2, 3, 1).flatten(1))


def build(checkpoint: Path, patch: tuple[int, int]) -> Built:
    with torch.device("meta"):
        network = VGGish()
    with loading(checkpoint.name, "a VGGish"):
        state = torch.load(checkpoint, "cpu", weights_only=True)
        # A copy saved from the torch port may also hold its PCA for AudioSet's release, which is not used.
        network.load_state_dict({k: v for k, v in state.items() if not k.startswith("pproc.")}, assign=True)
    noise = np.random.default_rng(0).normal(size=(3, *patch)).astype(np.float32)
    return Built(network.float().eval(), {}, [(noise[:2],), (noise[2:],)], free_axes=1)
