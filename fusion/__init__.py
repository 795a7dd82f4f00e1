"""Fusion models, trained and scored on stored embeddings or on plain arrays."""

from fusion.models import GMU, MODELS, Concat, Single, load, trained

__all__ = ["GMU", "MODELS", "Concat", "Single", "load", "trained"]
