"""The models that read sequences, tokens or pixels whole. What they make of each is set side by side."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat

from fusion.inputs import Inputs
from fusion.models.networks import Concat
from fusion.models.neural import Head, Share, Size, Whole
from store import ReelfuseError
from store.errors import choices

if TYPE_CHECKING:
    from torch import nn

Scale = Annotated[float, Field(gt=0, le=4)]
"""Of the published numbers of channels."""


class OverSteps(Concat):
    reads: ClassVar[tuple[str, ...]] = ("sequence", "tokens")

    embedding: Size = 128
    """The width of the vector that is learnt for each token."""
    step_noise: NonNegativeFloat | dict[str, NonNegativeFloat] = 0.0
    """The deviation of the noise on a sequence's steps in training: for all, or by input."""

    @abstractmethod
    def over_steps(self, width: int) -> "nn.Module": ...

    def reader(self, whole: Whole) -> "nn.Module":
        from fusion.layers.reading import Embedded, SequenceReader, Standardized

        noise = (
            self.step_noise.get(whole["name"], 0) if isinstance(self.step_noise, dict) else self.step_noise
        )
        [width], learns = whole["shape"], whole["kind"] == "tokens"
        entry: Any = Embedded(width, self.embedding) if learns else Standardized(width, noise)
        return SequenceReader(entry, self.over_steps(entry.width))

    def check(self, x: Inputs) -> None:
        super().check(x)
        sequences = [name for name, source in x.sources.items() if source.kind == "sequence"]
        for name in self.step_noise.keys() - sequences if isinstance(self.step_noise, dict) else []:
            raise ReelfuseError(f"`step_noise` names no sequence '{name}'. {choices(name, sequences)}")


class OverPixels(Concat):
    reads: ClassVar[tuple[str, ...]] = ("pixels",)

    batch_size: int = Field(32, ge=2)

    @abstractmethod
    def over_pixels(self) -> "nn.Module": ...

    def reader(self, whole: Whole) -> "nn.Module":
        from fusion.layers.reading import PictureReader

        return PictureReader(self.over_pixels(), whole["shape"])


class RNN(OverSteps):
    name = "rnn"

    units: Size = 128

    def over_steps(self, width: int) -> "nn.Module":
        from fusion.layers.recurrent import Recurrent

        return Recurrent(width, self.units)


class LSTM(OverSteps):
    """The memorability paper's learner, with its settings."""

    name = "lstm"

    units: Size = 75
    head: Head = "logistic"
    dropout: Share = 0.3
    stop_on: Literal["error", "spearman"] = "spearman"

    def over_steps(self, width: int) -> "nn.Module":
        from fusion.layers.recurrent import AttentiveLSTM

        return AttentiveLSTM(width, self.units, self.dropout)


class TextCNN(OverSteps):
    name = "text_cnn"

    filters: Size = 100
    head: Head = "relu"
    hidden: Size = 300

    def over_steps(self, width: int) -> "nn.Module":
        from fusion.layers.text import Windows

        return Windows(width, self.filters, self.dropout)


class CNN(OverPixels):
    name = "cnn"

    filters: Size = 16

    def over_pixels(self) -> "nn.Module":
        from fusion.layers.pictures import poster_cnn

        return poster_cnn(self.filters)


class AlexNet(OverPixels):
    name = "alexnet"

    scale: Scale = 0.25
    head: Head = "relu"
    layers: int = Field(2, ge=1, le=8)

    def over_pixels(self) -> "nn.Module":
        from fusion.layers.pictures import alexnet

        return alexnet(self.scale)


class GoogLeNet(OverPixels):
    name = "googlenet"

    scale: Scale = 0.25
    head: Head = "logistic"

    def over_pixels(self) -> "nn.Module":
        from fusion.layers.pictures import googlenet

        return googlenet(self.scale)


def _odd(window: int) -> int:
    if window % 2 == 0:
        raise ValueError("it must be odd, so that the window has a centre")
    return window


class Neutrosophic(AlexNet, OverSteps):
    name = "neutrosophic"
    reads = OverSteps.reads + OverPixels.reads

    window: Annotated[int, Field(ge=3, le=63), AfterValidator(_odd)] = 5

    def reader(self, whole: Whole) -> "nn.Module":
        return (OverPixels if whole["kind"] == "pixels" else OverSteps).reader(self, whole)

    def over_pixels(self) -> "nn.Module":
        from fusion.layers.neutrosophic import PicturePaths

        return PicturePaths(self.scale, self.window)

    def over_steps(self, width: int) -> "nn.Module":
        from fusion.layers.neutrosophic import TextPaths

        return TextPaths(width, self.scale, self.window)
