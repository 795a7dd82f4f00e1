"""An image model as its own library loads it, less its classifier, with the framing that it declares."""

import io
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from pipelines.encoders.networks.loading import load_transformer, loading
from pipelines.encoders.weights import TORCHVISION, Weights
from pipelines.media.image import Framing, pixels
from pipelines.runtime.graphs import Built, agree
from store import ReelfuseError


@dataclass(frozen=True)
class Backbone:
    module: nn.Module
    """From normalized pictures, [rows, 3, height, width], to features."""
    framing: Framing
    mean: Sequence[float]
    std: Sequence[float]
    transform: Callable[[Image.Image], Tensor]
    """The library's own preprocessing, which ours is checked against."""


class FromPixels(nn.Module):
    """Normalizes inside the graph, so that a picture reaches it as bytes, a quarter the size of floats."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone.module
        self.register_buffer("mean", 255 * torch.tensor(backbone.mean).float().view(1, -1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(backbone.std).float().view(1, -1, 1, 1))

    def normalize(self, pictures: Tensor) -> Tensor:
        return (pictures.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) / self.std

    def forward(self, pictures: Tensor) -> Tensor:
        """pictures: [rows, height, width, 3] of uint8. Returns [rows, width]."""
        return self.backbone(self.normalize(pictures)).flatten(1)


class TransformerFeatures(nn.Module):
    def __init__(self, model: Any, has_pooler: bool) -> None:
        super().__init__()
        self.model, self.has_pooler = model, has_pooler

    def forward(self, pixel_values: Tensor) -> Tensor:
        output = getattr(self.model, "get_image_features", self.model)(pixel_values=pixel_values)
        if self.has_pooler and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output
        states = output.last_hidden_state
        # A feature map is averaged. Of a sequence, the first token is the one that a classifier reads.
        return states.mean((2, 3)) if states.ndim == 4 else states[:, 0]


def build(weights: Weights, name: str) -> Built:
    folder = None if weights.name.startswith(TORCHVISION) else weights.folder()
    with loading(name, "an image"), torch.no_grad():
        architecture = weights.name.removeprefix(TORCHVISION)
        backbone = _from_folder(folder) if folder else _torchvision(architecture, weights.revision, None)
        module = FromPixels(backbone).eval()
        probes = [_probe(*size) for size in ((301, 443), (520, 390), (128, 128))]
        ours = np.stack([pixels(probe, backbone.framing) for probe in probes])
        theirs = [backbone.transform(Image.open(io.BytesIO(probe))).flatten().numpy() for probe in probes]
        normalized = module.normalize(torch.tensor(ours)).flatten(1).numpy()
        if len({len(one) for one in theirs}) > 1 or not agree(normalized, np.stack(theirs), tolerance=0.02):
            raise ReelfuseError(
                f"'{name}' prepares its pictures in a way that encoder `image` does not reproduce."
            )
    return Built(module, asdict(backbone.framing), [(ours[:2],), (ours[2:],)], free_axes=1)


def _probe(width: int, height: int) -> bytes:
    """Noise, in which a crop that is off by one pixel shows."""
    noise = np.random.default_rng(0).integers(0, 256, (height // 3, width // 3, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC).save(file, "BMP")
    return file.getvalue()


def _from_folder(folder: Path) -> Backbone:
    if (config := folder / "config.json").exists():
        return (_timm if "architecture" in json.loads(config.read_bytes()) else _transformers)(folder)
    checkpoints = list(folder.glob("*.pth"))
    if len(checkpoints) != 1:
        raise ReelfuseError(
            f"{folder} needs a config.json, or else one torchvision file such as resnet50.pth."
        )
    return _torchvision(checkpoints[0].stem.partition("-")[0], "DEFAULT", checkpoints[0])


def _timm(folder: Path) -> Backbone:
    import timm

    model = timm.create_model(f"local-dir:{folder}", pretrained=True)
    model.reset_classifier(0)
    config = timm.data.resolve_model_data_config(model)
    _, height, width = config["input_size"]
    scaled = (math.floor(width / config["crop_pct"]), math.floor(height / config["crop_pct"]))
    resize = scaled if config["crop_mode"] == "squash" else min(scaled)
    framing = Framing(resize, (width, height), int(Image.Resampling[config["interpolation"].upper()]))
    return Backbone(model, framing, config["mean"], config["std"], timm.data.create_transform(**config))


def _torchvision(architecture: str, revision: str, checkpoint: Path | None) -> Backbone:
    from torchvision import models

    known = models.get_model_weights(architecture)
    if checkpoint:
        # A file under its published name says which weights it holds, and so how they frame a picture.
        published = next((one for one in known if one.url.endswith(f"/{checkpoint.name}")), known[revision])
        state = torch.load(checkpoint, "cpu", weights_only=True)
        model = models.get_model(architecture)
    else:
        published, state = known[revision], None
        model = models.get_model(architecture, weights=published)

    layers = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    classifier = layers[-1] if layers else "classifier"
    model.set_submodule(classifier, nn.Identity() if layers else nn.AdaptiveAvgPool2d(1))
    if state is not None:
        model.load_state_dict(
            {key: value for key, value in state.items() if not key.startswith(f"{classifier}.")}
        )
    preset = published.transforms()
    resample = int(Image.Resampling[preset.interpolation.name])
    framing = Framing(preset.resize_size[0], (preset.crop_size[0], preset.crop_size[0]), resample)
    return Backbone(model, framing, preset.mean, preset.std, preset)


def _transformers(folder: Path) -> Backbone:
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(folder, backend="pil", trust_remote_code=False)
    size, shortest = processor.size, processor.size.get("shortest_edge")
    resize = shortest or (size["width"], size["height"])
    crop = (shortest, shortest) if shortest else resize
    if share := getattr(processor, "crop_pct", None):  # ConvNeXt's rule, which ResNet shares.
        resize = int(shortest / share) if shortest < 384 else crop
    elif getattr(processor, "do_center_crop", False):
        crop = (processor.crop_size["width"], processor.crop_size["height"])
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else ([0], [1])
    return Backbone(
        TransformerFeatures(*load_transformer(AutoModel, folder)),
        Framing(resize, crop, int(processor.resample), round_offset=False),
        mean,
        std,
        lambda picture: processor(picture, return_tensors="pt")["pixel_values"],
    )
