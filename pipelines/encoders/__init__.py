"""The registry of encoders, by the name that `encoder = …` takes."""

from pipelines.encoders.encoder import Encoder
from pipelines.encoders.image import ImageEncoder
from pipelines.encoders.text import TextEncoder

ENCODERS: dict[str, type[Encoder]] = {encoder.name: encoder for encoder in (TextEncoder, ImageEncoder)}

__all__ = ["ENCODERS", "Encoder"]
