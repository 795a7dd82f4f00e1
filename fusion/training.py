"""The one training loop: Adam, dropout, max-norm, averaged weights, and early stopping on dev."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import tqdm

from fusion.estimator import Watch
from fusion.feeding import Batch, Feed
from fusion.inputs import Rows
from fusion.metrics import dev_score
from fusion.tasks import Diverged, Matrix, Task

if TYPE_CHECKING:
    from fusion.models.neural import Network, Neural

# A small table still gets this many updates between two looks at the dev rows.
MIN_STEPS_PER_EPOCH = 16
AVERAGED_EPOCHS = 3
# Max-norm and the average each pass over every weight, which after every step would take as long as the step.
STEPS_PER_UPKEEP = 4
# A smaller network gains less from bfloat16 than the conversions cost.
LEAST_WEIGHTS_FOR_BFLOAT16 = 200_000
NORMALIZING_BATCHES = 4
NOISE_VALUES = 2**20


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and leave the caller's random state as it was."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def train(model: "Network", rows: Rows, dev: Rows, settings: "Neural", watch: Watch | None) -> list[float]:
    """Leave `model` with its best weights on the dev rows, and return each epoch's dev score."""
    network, task = model.module, model.task
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    dtype = _number_format(model, device)
    mixed = partial(torch.autocast, device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)
    feed, dev_feed = (Feed(some.x, model.scaling, model.wholes, device, dtype) for some in (rows, dev))
    y = torch.tensor(rows.y, dtype=torch.float32, device=device)
    loss = _loss(task, torch.tensor(task.label_weights(rows.y, settings.balance)).to(y))

    weights = [layer.weight for layer in network.to(device).modules() if isinstance(layer, nn.Linear)]
    for weight in weights if settings.init else []:
        nn.init.uniform_(weight, -settings.init, settings.init)
    optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
    batches = max(1, len(y) // settings.batch_size)
    passes = math.ceil(MIN_STEPS_PER_EPOCH / batches)
    decay = (1 - STEPS_PER_UPKEEP / (AVERAGED_EPOCHS * batches * passes)) * settings.averaging
    averaged = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)
    damaged = _Damage(
        settings, math.ceil(len(y) / batches) * max(feed.vector_widths, default=0), device, dtype
    )

    history: list[float] = []
    title = f"{settings.name} on {'+'.join(rows.x.sources)}"
    for epoch in tqdm(range(settings.epochs), title, unit=" epochs", leave=False, disable=None):
        network.train()
        steps = [
            some
            for _ in range(passes)
            for some in torch.randperm(len(y), device=device).tensor_split(batches)
        ]
        for left, batch in zip(range(len(steps) - 1, -1, -1), steps, strict=True):
            optimizer.zero_grad()
            with mixed():
                logits = network(*damaged(feed[batch]))
            loss(logits.float(), y[batch]).backward()
            optimizer.step()
            if left % STEPS_PER_UPKEEP == 0:
                _limit_norms(weights, settings.max_norm)
                averaged.update_parameters(network)

        with mixed():
            _renormalize(averaged.module, (feed[batch] for batch in steps[:NORMALIZING_BATCHES]))
            outputs = task.link(run(averaged.module.eval(), dev_feed))
        if not math.isfinite(outputs.sum()):
            raise Diverged(f"Training {title} diverged in epoch {epoch + 1}. Lower its learning_rate.")
        history.append(dev_score(task, dev.y, outputs, settings.stop_on == "spearman"))
        if history[-1] == max(history):
            best = copy.deepcopy(averaged.module.state_dict())
        if watch:
            watch(history)
        if epoch - history.index(max(history)) >= settings.patience:
            break
    network.load_state_dict(best)
    network.cpu().eval()
    return history


@torch.no_grad()
def run(function: Callable[..., Tensor], feed: Feed) -> Matrix:
    return torch.cat([function(*batch).double().cpu() for batch in feed]).numpy()


def _number_format(model: "Network", device: torch.device) -> torch.dtype:
    """For the matrix products in training. Weights, and all predictions afterwards, are float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = any(torch.cpu.get_capabilities().get(flag) for flag in ("avx512_bf16", "amx_bf16"))
    large = sum(one.numel() for one in model.module.parameters()) >= LEAST_WEIGHTS_FOR_BFLOAT16
    return torch.bfloat16 if native and (large or any(model.wholes)) else torch.float32


def _loss(task: Task, weights: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    if task.kind == "regression":
        return functional.mse_loss
    return (
        nn.BCEWithLogitsLoss(pos_weight=weights)
        if task.kind == "multilabel"
        else nn.CrossEntropyLoss(weights)
    )


class _Damage:
    """Drops some of a batch's vectors' values, and some of its rows' whole inputs."""

    def __init__(self, settings: "Neural", largest: int, device: torch.device, dtype: torch.dtype) -> None:
        self._values, self._inputs = settings.input_dropout, settings.modality_dropout
        # Drawing a mask anew takes a CPU longer than the step, so each is a random stretch of one long mask.
        kept = torch.rand(largest + NOISE_VALUES if self._values else 0, device=device) >= self._values
        self._mask = (kept / (1 - self._values)).to(dtype)

    def __call__(self, batch: Batch) -> Batch:
        x, present = batch
        if self._values:
            starts = torch.randint(NOISE_VALUES, [len(x)]).tolist()
            x = [
                x_i * self._mask[at : at + x_i.numel()].view_as(x_i) if isinstance(x_i, Tensor) else x_i
                for x_i, at in zip(x, starts, strict=True)
            ]
        if self._inputs:
            kept = present & (torch.rand(present.shape, device=present.device) >= self._inputs)
            present = torch.where(kept.any(1, keepdim=True), kept, present)
            x = [x_i * present[:, i, None] if isinstance(x_i, Tensor) else x_i for i, x_i in enumerate(x)]
        return x, present


@torch.no_grad()
def _renormalize(network: nn.Module, batches: Iterator[Batch]) -> None:
    """Through many convolutions, the average of the statistics is far from those of the averaged weights."""
    if not any(isinstance(layer, nn.BatchNorm2d) for layer in network.eval().modules()):
        return
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.reset_running_stats()
            layer.train().momentum = None
    for batch in batches:
        network(*batch)


@torch.no_grad()
def _limit_norms(weights: list[Tensor], limit: float) -> None:
    """Max-norm: no unit's incoming weights grow longer than `limit`."""
    for weight in weights:
        norms = weight.norm(dim=1, keepdim=True)
        weight.mul_((limit / norms).clamp_(max=1))
