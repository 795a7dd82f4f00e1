"""The one training loop: Adam, dropout, max-norm, averaged weights, and early stopping on dev."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import tqdm

from fusion.layers.network import Network
from fusion.metrics import dev_score
from fusion.settings import Settings
from fusion.tasks import Matrix, Task
from store import ReelfuseError

Rows = tuple[list[Matrix], Matrix]

# A small table still gets this many updates between two looks at the dev rows.
MIN_STEPS_PER_EPOCH = 16
AVERAGED_EPOCHS = 3
PREDICTION_ROWS = 4096


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and leave the caller's random state as it was."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def train(network: Network, task: Task, rows: Rows, dev: Rows, settings: Settings, title: str) -> list[float]:
    """Leave `network` with its best weights on the dev rows, and return each epoch's dev score."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    raw, y = [torch.tensor(x, device=device) for x in rows[0]], torch.tensor(rows[1]).float().to(device)
    network.to(device)
    for scaler, matrix in zip(network.scalers, raw, strict=True):
        scaler.fit(matrix)  # type: ignore[operator]
    if task.kind == "regression":
        network.target_scaler.fit(y)
        y = network.target_scaler(y)
    x, present = network.prepare(raw)
    del raw

    loss = _loss(task, y, settings.balance)
    optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
    weights = [layer.weight for layer in network.modules() if isinstance(layer, nn.Linear)]
    batches = max(1, len(y) // settings.batch_size)
    passes = math.ceil(MIN_STEPS_PER_EPOCH / batches)
    decay = 1 - 1 / (AVERAGED_EPOCHS * batches * passes)
    averaged = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)

    history: list[float] = []
    best = copy.deepcopy(network.state_dict())
    for epoch in tqdm(range(settings.epochs), title, unit=" epochs", leave=False, disable=None):
        network.train()
        for _ in range(passes):
            for batch in torch.randperm(len(y), device=device).tensor_split(batches):
                inputs = [_dropout(x_i[batch], settings.input_dropout) for x_i in x]
                optimizer.zero_grad()
                loss(network(inputs, present[batch]), y[batch]).backward()
                optimizer.step()
                _limit_norms(weights, settings.max_norm)
                averaged.update_parameters(network)

        outputs = predict(averaged.module, task, dev[0])  # type: ignore[arg-type]
        if not math.isfinite(outputs.sum()):
            raise ReelfuseError(f"Training {title} diverged in epoch {epoch + 1}. Lower its learning_rate.")
        history.append(dev_score(task, dev[1], outputs))
        if history[-1] == max(history):
            best = copy.deepcopy(averaged.module.state_dict())
        if epoch - history.index(max(history)) >= settings.patience:
            break
    network.load_state_dict(best)
    network.cpu()
    return history


@torch.no_grad()
def predict(network: Network, task: Task, x: list[Matrix]) -> Matrix:
    """Probabilities, or amounts, as [rows, labels]."""
    network.eval()
    target = network.target_scaler
    chunks = []
    for start in range(0, max(1, len(x[0])), PREDICTION_ROWS):
        raw = [torch.tensor(x_i[start : start + PREDICTION_ROWS], device=target.mean.device) for x_i in x]
        chunks.append(network(*network.prepare(raw)))
    outputs = torch.cat(chunks).double()
    if task.kind == "regression":
        return (outputs * target.scale + target.mean).cpu().numpy()
    return (outputs.sigmoid() if task.kind == "multilabel" else outputs.softmax(1)).cpu().numpy()


def _loss(task: Task, y: Tensor, balance: float) -> Callable[[Tensor, Tensor], Tensor]:
    if task.kind == "regression":
        return functional.mse_loss
    positives = y.sum(0).clamp(min=1)
    if task.kind == "multilabel":
        return nn.BCEWithLogitsLoss(pos_weight=((len(y) - positives).clamp(min=1) / positives) ** balance)
    return nn.CrossEntropyLoss(weight=(positives.mean() / positives) ** balance)


def _dropout(x: Tensor, rate: float) -> Tensor:
    """Several times faster on a CPU than torch's own, whose Bernoulli draw is slow."""
    return x * (torch.rand_like(x) >= rate) / (1 - rate)


@torch.no_grad()
def _limit_norms(weights: list[Tensor], limit: float) -> None:
    """Max-norm: no unit's incoming weights grow longer than `limit`."""
    for weight in weights:
        norms = weight.norm(dim=1, keepdim=True)
        weight.mul_((limit / norms).clamp_(max=1))
