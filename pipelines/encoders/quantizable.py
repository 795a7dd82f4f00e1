"""What the encoders of texts and of pictures share: one network, run faithfully or in int8."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from pipelines.encoders.encoder import Context, Pretrained
from pipelines.encoders.weights import Weights
from pipelines.runtime import quantization
from pipelines.runtime.engines import Engine, best_engine
from pipelines.runtime.graphs import Built, Model
from pipelines.runtime.session import Item, Session
from store import states
from store.hashing import hash_values


class Quantizable(Pretrained):
    precision: Literal["faithful", "int8"] = "faithful"
    """int8 is faster and less exact. It is refused for a model that loses too much."""

    @abstractmethod
    def build(self, weights: Weights) -> Built: ...

    @abstractmethod
    def sessions_on(self, engine: Engine) -> list[Session]: ...

    def identity(self, context: Context) -> dict[str, Any]:
        return super().identity(context) | {"fidelity": self.precision}

    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        if self.precision == "faithful":
            return self.sessions_on(best_engine(self._model(context)))
        assert context.state
        return self.sessions_on(quantization.engine(self._model(context), states.read(context.state)))[:1]

    def calibration(self, context: Context, sample: Callable[[int], list[Item]]) -> states.State:
        return quantization.calibrated(self._model(context), self.sessions_on, sample(quantization.ROWS))

    def _model(self, context: Context) -> Model:
        """Both precisions start from one cached graph."""
        key = hash_values(self.model_copy(update={"precision": "faithful"}).identity(context))
        return Model(self.model, key, partial(self.build, self.weights(context)))
