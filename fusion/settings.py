"""The settings that all neural fusion models share."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from fusion.tasks import Kind


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    head: Literal["maxout", "logistic"] = "maxout"
    layers: int = Field(1, ge=1, le=8)
    hidden: int = Field(512, ge=1, le=16_384)
    dropout: float = Field(0.5, ge=0, lt=1)
    input_dropout: float = Field(0.3, ge=0, lt=1)
    max_norm: float = Field(5.0, gt=0)
    balance: float = Field(0.5, ge=0, le=1)
    """A label's positives weigh (negatives / positives) to this power. 0 is the paper's plain loss."""
    learning_rate: float = Field(0.001, gt=0)
    batch_size: int = Field(128, ge=2)
    epochs: int = Field(60, ge=1)
    patience: int = Field(5, ge=1)
    seed: int = Field(0, ge=0, lt=2**31)
    task: Kind | None = None
