"""A Hugging Face audio model's last hidden states."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pipelines.encoders.networks.loading import load_transformer, loading
from pipelines.runtime.graphs import Built, Tensors
from store import ReelfuseError

EXTRACTORS = ("WhisperFeatureExtractor", "Wav2Vec2FeatureExtractor")


class HiddenStates(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, sound: Tensor) -> Tensor:
        """sound: [rows, samples], or Whisper's [rows, bands, frames]. Returns [rows, steps, width]."""
        return self.model(sound.to(self.model.dtype)).last_hidden_state


def build(folder: Path, name: str) -> Built:
    from transformers import AutoFeatureExtractor, AutoModel

    with loading(name, "an audio"), torch.no_grad():
        extractor = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
        if type(extractor).__name__ not in EXTRACTORS:
            raise ReelfuseError(
                f"Encoder `audio` takes Whisper and the models that read a waveform as wav2vec2 does. "
                f"'{name}' has a {type(extractor).__name__}."
            )
        model, _ = load_transformer(AutoModel, folder)
        whisper, rate = model.config.is_encoder_decoder, extractor.sampling_rate
        noise = np.random.default_rng(0).normal(0, 0.1, (2, 2 * rate)).astype(np.float32)
        examples: list[Tensors] = [
            (np.stack(extractor(list(sounds), sampling_rate=rate)[extractor.model_input_names[0]]),)
            for sounds in (noise[:1], noise[:, : rate // 2 + 1])
        ]
    module = HiddenStates(model.encoder if whisper else model).eval()
    return Built(module, extractor.to_dict(), examples, free_axes=1 if whisper else 2)
