"""The contract of a fusion model: `fit`, `predict`, `predict_proba` and `save`."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import PrivateAttr

from fusion.examples import Arrays, as_matrices, stored_matrices, stored_splits
from fusion.settings import Settings
from fusion.tasks import Matrix, Targets, Task
from store import ReelfuseError, Store
from store.atomic import replacing

if TYPE_CHECKING:
    from torch import nn

    from fusion.layers.network import Network

CONFIG, WEIGHTS = "model.json", "model.safetensors"
HELD_OUT = 0.1
MIN_ROWS = 4


@dataclass(frozen=True)
class Fitted:
    task: Task
    widths: dict[str, int]
    network: "Network"
    history: list[float]
    """The dev score after each epoch."""


class Estimator(Settings):
    """A model is its settings and the unit that fuses its inputs. The rest is shared."""

    name: ClassVar[str]
    _fitted: Fitted | None = PrivateAttr(None)

    @abstractmethod
    def unit(self, widths: list[int]) -> "nn.Module":
        """A module from (inputs, which are present) to a vector, whose size is its `width`."""

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise ReelfuseError(f"This {type(self).__name__} is not trained yet. Call `fit` first.")
        return self._fitted

    @property
    def labels(self) -> list[Any]:
        """The columns of `predict_proba`."""
        return self.fitted.task.labels

    def fit(
        self,
        x: Arrays | Store,
        y: Targets | str,
        *,
        dev: tuple[Arrays, Targets] | None = None,
        inputs: Sequence[str] = (),
    ) -> Self:
        """Train on arrays and their targets, or on a store's `inputs` and its column `y`.

        Training stops early on `dev`, or the store's dev rows, or else on a tenth of the train rows.
        """
        from fusion import training

        if isinstance(x, Store):
            if not inputs or not isinstance(y, str):
                raise ReelfuseError(
                    "To train on a store, call fit(store, 'target', inputs=['embedding', …])."
                )
            splits = {name: (rows.x, rows.y) for name, rows in stored_splits(x, inputs, y).items()}
            return self.fit(*splits["train"], dev=splits.get("dev"))

        matrices = as_matrices(x)
        if len(y) < MIN_ROWS:
            raise ReelfuseError(f"Training needs at least {MIN_ROWS} rows, and there are {len(y)}.")
        task = Task.infer(y, self.task)
        widths = {name: matrix.shape[1] for name, matrix in matrices.items()}
        rows = _paired(_ordered(matrices, widths), task.encode(y))
        if dev is None:
            order = np.random.default_rng(self.seed).permutation(len(y))
            held, kept = np.split(order, [max(1, round(HELD_OUT * len(y)))])
            dev_rows, rows = (([x_i[part] for x_i in rows[0]], rows[1][part]) for part in (held, kept))
        else:
            dev_rows = _paired(_ordered(as_matrices(dev[0]), widths), task.encode(dev[1]))
        for name, matrix in zip(widths, rows[0], strict=True):
            if np.isnan(matrix[:, 0]).all():
                raise ReelfuseError(f"Input '{name}' is missing from every train row.")

        with training.seeded(self.seed):
            network = self._network(task, widths)
            title = f"{self.name} on {'+'.join(widths)}"
            self._fitted = Fitted(
                task, widths, network, training.train(network, task, rows, dev_rows, self, title)
            )
        return self

    def predict_proba(self, x: Arrays | Store, ids: Sequence[str] | None = None) -> Matrix:
        """[rows, labels], for arrays or for these `ids` of a store. A regression gives its one amount."""
        from fusion import training

        fitted = self.fitted
        if not isinstance(x, Store):
            return training.predict(fitted.network, fitted.task, _ordered(as_matrices(x), fitted.widths))
        if ids is None:
            raise ReelfuseError("To predict from a store, say for which ids: predict(store, ids=[…]).")
        matrices = stored_matrices(x, list(fitted.widths), ids)
        unknown = np.flatnonzero(np.all([np.isnan(matrix[:, 0]) for matrix in matrices.values()], 0))
        if len(unknown):
            raise ReelfuseError(f"Id '{ids[unknown[0]]}' has no vector in {' or '.join(matrices)}.")
        return self.predict_proba(matrices)

    def predict(self, x: Arrays | Store, ids: Sequence[str] | None = None) -> Any:
        """Predictions in the form of the targets: lists of labels, a 0/1 matrix, classes or amounts."""
        task = self.fitted.task
        return task.decode(task.decide(self.predict_proba(x, ids)))

    def save(self, folder: str | Path) -> None:
        """Write JSON and safetensors, which `fusion.load` reads without running any code."""
        from safetensors.torch import save_file

        fitted = self.fitted
        config = {
            "model": self.name,
            "settings": self.model_dump(),
            "task": asdict(fitted.task),
            "widths": fitted.widths,
            "history": fitted.history,
        }
        with replacing(Path(folder, CONFIG)) as text, replacing(Path(folder, WEIGHTS)) as weights:
            text.write_text(json.dumps(config, indent=1), encoding="utf-8")
            save_file(fitted.network.state_dict(), weights)

    @classmethod
    def restore(cls, config: dict[str, Any], weights: Path) -> Self:
        from safetensors.torch import load_file

        model, task = cls(**config["settings"]), Task(**config["task"])
        network = model._network(task, config["widths"])
        network.load_state_dict(load_file(weights))
        model._fitted = Fitted(task, config["widths"], network, config["history"])
        return model

    def _network(self, task: Task, widths: dict[str, int]) -> "Network":
        from fusion.layers.heads import head
        from fusion.layers.network import Network

        sizes, outputs = list(widths.values()), len(task.labels)
        unit = self.unit(sizes)
        layers = self.layers if self.head == "maxout" else 0
        classifier = head(unit.width, outputs, layers=layers, hidden=self.hidden, dropout=self.dropout)  # type: ignore[arg-type]
        return Network(sizes, unit, classifier, outputs)


def _ordered(matrices: dict[str, Matrix], widths: dict[str, int]) -> list[Matrix]:
    """The matrices in the model's order. Named ones are matched by name, and numbered ones by position."""
    given = {name: matrix.shape[1] for name, matrix in matrices.items()}
    if given == widths:
        return [matrices[name] for name in widths]
    if given == {str(position): width for position, width in enumerate(widths.values())}:
        return list(matrices.values())
    raise ReelfuseError(f"The model takes inputs of these widths: {widths}. It was given {given}.")


def _paired(x: list[Matrix], y: Matrix) -> tuple[list[Matrix], Matrix]:
    if len(x[0]) != len(y):
        raise ReelfuseError(f"The inputs have {len(x[0]):,} rows, and the target has {len(y):,}.")
    return x, y
