"""A mixture of experts (Jacobs et al., 1991), with an expert for each input."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion.layers.attention import MASKED
from fusion.layers.heads import normalized_linear
from fusion.tasks import Kind


class Mixture(nn.Module):
    """p = Σ_i g_i p_i. Tied, one gate serves all the labels; untied, each label has its own."""

    def __init__(self, widths: list[int], experts: list[nn.Module], gates: int, kind: Kind) -> None:
        super().__init__()
        self.kind, self.experts = kind, nn.ModuleList(experts)
        self.gate = normalized_linear(sum(widths), len(widths) * gates)

    def forward(self, x: list[Tensor], present: Tensor) -> Tensor:
        """Returns the mixture's logits, or its amounts, as [rows, outputs]."""
        z = torch.stack([expert(x_i) for expert, x_i in zip(self.experts, x, strict=True)], 1).float()
        log_g = self._log_gates(x, present)
        if self.kind == "regression":
            return (log_g.exp() * z).sum(1)
        if self.kind == "multilabel":
            yes, no = ((log_g + functional.logsigmoid(one)).logsumexp(1) for one in (z, -z))
            return yes - no
        return (log_g + z.log_softmax(2)).logsumexp(1)

    def shares(self, x: list[Tensor], present: Tensor) -> Tensor:
        return self._log_gates(x, present).exp().mean(2) * present

    def _log_gates(self, x: list[Tensor], present: Tensor) -> Tensor:
        """[rows, k, gates]."""
        scores = self.gate(torch.cat(x, 1)).float().unflatten(1, (len(x), -1))
        return scores.masked_fill(~present[..., None], MASKED).log_softmax(1)
