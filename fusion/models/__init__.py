"""The registry of fusion models, by the name that `models = […]` takes."""

from fusion.estimator import Estimator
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
from fusion.registry import Registry
from store import ReelfuseError
from store.states import State

_ALL: list[type[Estimator]] = [
    Auto,
    *(GMU, Concat, LinearSum, Average, MixtureOfExperts),
    *(Early, Late, Sketch, BinarySketch),
    *(StackedGMU, Attention, Bilinear, Logistic, Kernel, SVM, Forest, Single),
    *(RNN, LSTM, Memorability, TextCNN, CNN, AlexNet, GoogLeNet, Neutrosophic),
]
MODELS = Registry("models", Estimator, {model.name: model for model in _ALL})


def described(state: State) -> Estimator:
    """The untrained model that a saved one was."""
    if state["model"] not in MODELS:
        raise ReelfuseError(f"The model is a '{state['model']}'. Install the package that adds those.")
    return MODELS[state["model"]](**state["settings"])
