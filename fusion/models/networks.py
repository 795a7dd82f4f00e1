"""The models that are one network. Each builds it from `fusion.layers` only when it is needed."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from fusion.models.neural import Head, Neural, Share, Size
from fusion.tasks import Task

if TYPE_CHECKING:
    from torch import nn


class GMU(Neural):
    """A gated multimodal unit: for each row, gates decide how much each input counts."""

    name = "gmu"

    gate: Literal["inputs", "features"] = "inputs"
    """What the gates read: the inputs, as in the paper, or their projections, as in its authors' code."""

    def network(self, task: Task, widths: list[int]) -> "nn.Module":
        from fusion.layers.gmu import GatedUnit

        return self.headed(task, GatedUnit(widths, self.hidden, self.gate == "features"))


class StackedGMU(GMU):
    name = "stacked_gmu"

    hidden: Size = 256
    depth: int = Field(2, ge=1, le=8)

    def network(self, task: Task, widths: list[int]) -> "nn.Module":
        from fusion.layers.gmu import StackedUnits

        return self.headed(task, StackedUnits(widths, self.hidden, self.gate == "features", self.depth))


class Concat(Neural):
    """The head over the inputs side by side."""

    name = "concat"

    def network(self, task: Task, widths: list[int]) -> "nn.Module":
        from fusion.layers.concat import Concatenation

        return self.headed(task, Concatenation(widths))


class Single(Concat):
    """The head over one input: what a fusion model has to beat. An experiment trains one for each input."""

    name = "single"


class Early(Concat):
    """Early fusion as the sketch paper has it: the inputs side by side, and then ReLU layers."""

    name = "early"

    head: Head = "relu"
    layers: int = Field(3, ge=1, le=8)
    hidden: Size = 256
    dropout: Share = 0.1


class LinearSum(Neural):
    name = "linear_sum"

    def network(self, task: Task, widths: list[int]) -> "nn.Module":
        from fusion.layers.concat import Sum

        return self.headed(task, Sum(widths, self.hidden))


class MixtureOfExperts(Neural):
    """Each input's expert is a `head` of its own."""

    name = "moe"
    has_features = False

    tied: bool = False

    def network(self, task: Task, widths: list[int]) -> "nn.Module":
        from fusion.layers.experts import Mixture

        experts: list[nn.Module] = [self.classifier(task, width) for width in widths]
        return Mixture(widths, experts, 1 if self.tied else len(task.labels), task.kind)


class Attention(Neural):
    name = "attention"

    hidden: Size = 256

    def network(self, task: Task, widths: list[int]) -> "nn.Module":
        from fusion.layers.attention import ModalityAttention

        return self.headed(task, ModalityAttention(widths, self.hidden))


class Bilinear(Neural):
    name = "bilinear"

    hidden: Size = 256
    rank: int = Field(4, ge=1, le=64)

    def network(self, task: Task, widths: list[int]) -> "nn.Module":
        from fusion.layers.bilinear import LowRankProduct

        return self.headed(task, LowRankProduct(widths, self.hidden, self.rank))
