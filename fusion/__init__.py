"""Fusion models, trained and scored on stored embeddings or on plain arrays."""

from fusion.models import MODELS, load, trained
from fusion.models.auto import Auto
from fusion.models.kernel import Kernel
from fusion.models.late import Average, Late
from fusion.models.linear import Logistic
from fusion.models.networks import (
    GMU,
    Attention,
    Bilinear,
    Concat,
    Early,
    LinearSum,
    MixtureOfExperts,
    Single,
    StackedGMU,
)
from fusion.models.sketched import BinarySketch, Sketch

__all__ = [
    "GMU",
    "MODELS",
    "Attention",
    "Auto",
    "Average",
    "Bilinear",
    "BinarySketch",
    "Concat",
    "Early",
    "Kernel",
    "Late",
    "LinearSum",
    "Logistic",
    "MixtureOfExperts",
    "Single",
    "Sketch",
    "StackedGMU",
    "load",
    "trained",
]
