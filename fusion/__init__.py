"""Fusion models, trained and scored on stored embeddings or on plain arrays."""

from fusion.fits import load, trained
from fusion.gathering import pixels, sequences, tokens
from fusion.models import MODELS
from fusion.models.auto import Auto
from fusion.models.forest import Forest
from fusion.models.kernel import Kernel
from fusion.models.late import Average, Late
from fusion.models.linear import Logistic
from fusion.models.memorability import Memorability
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
from fusion.models.readers import CNN, LSTM, RNN, AlexNet, GoogLeNet, Neutrosophic, TextCNN
from fusion.models.sketched import BinarySketch, Sketch
from fusion.models.support import SVM

__all__ = [
    "CNN",
    "GMU",
    "LSTM",
    "MODELS",
    "RNN",
    "SVM",
    "AlexNet",
    "Attention",
    "Auto",
    "Average",
    "Bilinear",
    "BinarySketch",
    "Concat",
    "Early",
    "Forest",
    "GoogLeNet",
    "Kernel",
    "Late",
    "LinearSum",
    "Logistic",
    "Memorability",
    "MixtureOfExperts",
    "Neutrosophic",
    "Single",
    "Sketch",
    "StackedGMU",
    "TextCNN",
    "load",
    "pixels",
    "sequences",
    "tokens",
    "trained",
]
