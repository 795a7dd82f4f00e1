"""The contract of an encoder. Its fields are its settings in the project file."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from pipelines.encoders.weights import Weights
from pipelines.runtime.session import Session


class Encoder(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: ClassVar[str]
    takes: ClassVar[Literal["text", "files"]]
    implementation: ClassVar[int]
    """Raised with any change to the code that changes the vectors, so that they are made again."""

    model: str = Field(min_length=1)
    revision: str | None = None

    def identity(self, weights: Weights) -> dict[str, Any]:
        """All that a vector depends on besides its input. Its hash is the encoder's fingerprint."""
        return {
            "encoder": self.name,
            "implementation": self.implementation,
            "model": weights.name,
            "revision": weights.revision,
            "fidelity": "faithful",
            **self.model_dump(exclude={"model", "revision"}, exclude_defaults=True),
        }

    @abstractmethod
    def sessions(self, weights: Weights, fingerprint: str) -> list[Session]:
        """The ways to run on this machine, from the fastest to the float32 reference."""
