"""A network over vectors as ONNX, with its scaling and its probabilities inside."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from fusion.estimator import Estimator, Fitted
from fusion.models.neural import Network

PRESENT, OUTPUTS = "present", "outputs"


class _Whole(nn.Module):
    def __init__(self, fitted: Fitted, network: Network) -> None:
        super().__init__()
        self.network, self.kind = network.module, fitted.task.kind
        self.means, self.scales = (list(map(torch.tensor, some)) for some in vars(network.scaling).values())
        self.centre, self.spread = (torch.tensor(one).float() for one in (fitted.centre, fitted.spread))

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        """x: k × [rows, width_i], as the store has them; present: [rows, k]. Returns [rows, labels]."""
        scaled = [
            torch.where(present[:, i, None], (x_i - mean) / scale, 0)
            for i, (x_i, mean, scale) in enumerate(zip(x, self.means, self.scales, strict=True))
        ]
        logits = self.network(scaled, present)
        if self.kind == "regression":
            return logits * self.spread + self.centre
        return logits.sigmoid() if self.kind == "multilabel" else logits.softmax(1)


def export(model: Estimator, path: Path) -> bool:
    """Returns False, and writes nothing, for a model that is not one network over vectors."""
    fitted = model.fitted
    if not isinstance(network := fitted.predictor, Network) or any(network.wholes):
        return False
    x, rows = [torch.zeros(3, width) for width in fitted.widths.values()], {0: torch.export.Dim("rows")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Whole(fitted, network).eval(),
            (x, torch.ones(3, len(x), dtype=torch.bool)),
            path,
            input_names=[*(f"{name}_vectors" for name in fitted.widths), PRESENT],
            output_names=[OUTPUTS],
            dynamic_shapes=([rows] * len(x), rows),
            external_data=False,
            verbose=False,
        )
    return True
