"""The contract of a fusion model: `fit`, `predict`, `predict_proba` and `save`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

from fusion import folds, saving, stored, thresholds
from fusion.inputs import Arrays, Inputs, Rows, as_inputs
from fusion.spaces import Range
from fusion.tasks import Kind, Matrix, Targets, Task
from store import ReelfuseError, Store
from store.states import State

MIN_ROWS = 4

Thresholds = Literal["fixed", "tuned"]
Watch = Callable[[list[float]], None]
"""Called with the dev scores so far, after each epoch. It may raise to stop the training."""


class Predictor(ABC):
    """What a model has learnt."""

    history: Sequence[float] = ()
    """The dev score after each epoch, if it learns in epochs."""
    left_out: Matrix | None = None
    """Each train row's outputs had it been left out of training, if those come for free."""

    @abstractmethod
    def outputs(self, x: Inputs) -> Matrix:
        """Probabilities, or standardized amounts, as [rows, labels]."""

    def shares(self, x: Inputs) -> Matrix | None:
        """How far each row's outputs lean on each input, as [rows, inputs], if gates or attention say so."""
        return None

    def features(self, x: Inputs) -> Matrix | None:
        """What the last layer reads, as [rows, width], if this is a network."""
        return None

    def attention(self, x: Inputs) -> dict[str, list[Matrix]]:
        """For each input whose steps it attends to, each row's weights for those."""
        return {}

    @abstractmethod
    def state(self) -> State: ...


@dataclass(frozen=True)
class Fitted:
    task: Task
    widths: dict[str, int]
    predictor: Predictor
    centre: Matrix
    spread: Matrix
    """Of a regression's train targets. Every model learns them standardized."""
    cuts: Matrix
    """The thresholds that were tuned on dev."""

    def outputs(self, x: Inputs) -> Matrix:
        return self.predictor.outputs(x) * self.spread + self.centre


class Estimator(BaseModel):
    """A model's fields are its options."""

    model_config = ConfigDict(extra="forbid")

    name: ClassVar[str]
    calibrated: ClassVar[bool] = False
    """Whether it calibrates its probabilities, on train rows that were held out."""
    exact: ClassVar[bool] = False
    """Whether it has one solution, so that a mean over folds is no better than one fit to all the rows."""

    has_features: ClassVar[bool] = False
    """Whether it makes one vector of a row, which its last layer reads."""
    reads: ClassVar[tuple[str, ...]] = ()
    """The kinds of input that it reads whole. Of any other, it gets the summary."""

    seed: int = Field(0, ge=0, lt=2**32)
    task: Kind | None = None
    thresholds: Thresholds = "fixed"
    """Which ones `predict` uses. An experiment scores both."""
    _fitted: Fitted | None = PrivateAttr(None)

    @abstractmethod
    def learn(self, task: Task, train: Rows, dev: Rows, watch: Watch | None = None) -> Predictor: ...

    @abstractmethod
    def rebuild(self, task: Task, widths: list[int], state: State) -> Predictor:
        """From a predictor's `state`."""

    def space(self, paper: bool) -> dict[str, Range]:
        """The options that a search varies: by our ranges, or by those of the GMU paper."""
        return {}

    def check(self, x: Inputs) -> None:
        """Refuse inputs on which it would not be the model that its name says."""
        if self.reads and not any(source.kind in self.reads for source in x.sources.values()):
            ways = {
                "sequence": "`sequence = true`",
                "tokens": "encoder `tokens`",
                "pixels": "encoder `pixels`",
            }
            raise ReelfuseError(
                f"Model `{self.name}` reads {' or '.join(self.reads)}, and none of {', '.join(x.sources)} "
                f"is that. Make an embedding with {' or '.join(ways[kind] for kind in self.reads)}."
            )

    def changed(self, **options: Any) -> Self:
        """An untrained model with these options changed."""
        return type(self)(**self.model_dump(exclude_unset=True) | options)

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
        if isinstance(x, Store):
            columns = [y] if isinstance(y, str) else list(y)
            if not inputs or not all(isinstance(one, str) for one in columns):
                raise ReelfuseError(
                    "To train on a store, call fit(store, 'target', inputs=['embedding', …])."
                )
            examples = stored.Examples.load(x, list(inputs), columns, self.task)
            self.check(examples.x)
            return self.fit_rows(examples.task, examples.rows("train"), examples.rows("dev"))

        task, given = Task.infer(y, self.task), as_inputs(x)
        self.check(given)
        train = _paired(_ordered(given, given.widths), task.encode(y))
        if dev is not None:
            return self.fit_rows(
                task, train, _paired(_ordered(as_inputs(dev[0]), given.widths), task.encode(dev[1]))
            )
        held = folds.held_out(task, train, self.seed)
        return self.fit_rows(task, train.take(~held), train.take(held))

    def fit_rows(self, task: Task, train: Rows, dev: Rows) -> Self:
        if len(train) < MIN_ROWS:
            raise ReelfuseError(f"Training needs at least {MIN_ROWS} train rows, and there are {len(train)}.")
        for name in np.array(list(train.x.sources))[~train.x.present.any(0)]:
            raise ReelfuseError(f"Input '{name}' is missing from every train row.")
        train, dev, centre, spread = standardized(task, train, dev)
        predictor = self.learn(task, train, dev)
        cuts = thresholds.tune(task, predictor.outputs(dev.x), dev.y, self.calibrated)
        self._fitted = Fitted(task, train.x.widths, predictor, centre, spread, cuts)
        return self

    def predict_proba(self, x: Arrays | Store, ids: Sequence[str] | None = None) -> Matrix:
        """[rows, labels], for arrays or for these `ids` of a store. A regression gives its amounts."""
        return self.fitted.outputs(self.inputs(x, ids))

    def predict(self, x: Arrays | Store, ids: Sequence[str] | None = None) -> Any:
        """Predictions in the form of the targets: lists of labels, a 0/1 matrix, classes or amounts."""
        return self.decided(self.predict_proba(x, ids))

    def decided(self, outputs: Matrix) -> Any:
        task, cuts = self.fitted.task, self.fitted.cuts if self.thresholds == "tuned" else None
        return task.decode(task.decide(outputs, cuts))

    def shares(self, x: Arrays | Store, ids: Sequence[str] | None = None) -> Matrix | None:
        """How far each row leans on each input, as [rows, inputs]; None for a model that has no gates."""
        return self.fitted.predictor.shares(self.inputs(x, ids))

    def features(self, x: Arrays | Store, ids: Sequence[str] | None = None) -> Matrix | None:
        """Each row's fused vector, which the last layer reads; None for a model that is no network."""
        return self.fitted.predictor.features(self.inputs(x, ids))

    def attention(self, x: Arrays | Store, ids: Sequence[str] | None = None) -> dict[str, list[Matrix]]:
        """For each input whose steps the model attends to, each row's weights, which sum to 1."""
        return self.fitted.predictor.attention(self.inputs(x, ids))

    def save(self, folder: str | Path) -> None:
        """Write JSON and safetensors, which `fusion.load` reads without running any code."""
        saving.write(Path(folder), self.state())

    def state(self) -> State:
        fitted = self.fitted
        learnt = vars(fitted) | {"task": asdict(fitted.task), "predictor": fitted.predictor.state()}
        described = {"model": self.name, "settings": self.model_dump(), "history": fitted.predictor.history}
        return described | {"fitted": learnt}

    def restore(self, learnt: State) -> Self:
        task = Task(**learnt["task"])
        predictor = self.rebuild(task, list(learnt["widths"].values()), learnt["predictor"])
        self._fitted = Fitted(
            task, learnt["widths"], predictor, learnt["centre"], learnt["spread"], learnt["cuts"]
        )
        return self

    def inputs(self, x: Arrays | Store, ids: Sequence[str] | None) -> Inputs:
        if not isinstance(x, Store):
            return _ordered(as_inputs(x), self.fitted.widths)
        if ids is None:
            raise ReelfuseError("To predict from a store, say for which ids: predict(store, ids=[…]).")
        found = stored.inputs(x, {name: x.manifest.embedding(name) for name in self.fitted.widths}, ids)
        for row in np.flatnonzero(~found.present.any(1)):
            raise ReelfuseError(f"Id '{ids[int(row)]}' has no vector in {' or '.join(found.sources)}.")
        return _ordered(found, self.fitted.widths)


def standardized(task: Task, train: Rows, dev: Rows) -> tuple[Rows, Rows, Matrix, Matrix]:
    """The rows as `learn` takes them, with the centre and the spread that were taken out of any amounts."""
    if task.kind != "regression":
        return train, dev, np.zeros(1), np.ones(1)
    centre, spread = train.y.mean(0), np.where(np.ptp(train.y, 0), train.y.std(0), 1)
    return (
        replace(train, y=(train.y - centre) / spread),
        replace(dev, y=(dev.y - centre) / spread),
        centre,
        spread,
    )


def _ordered(x: Inputs, widths: dict[str, int]) -> Inputs:
    """The inputs in the model's order. Named ones are matched by name, and numbered ones by position."""
    if x.widths == widths:
        return x.only(list(widths))
    if x.widths == {str(position): width for position, width in enumerate(widths.values())}:
        return replace(x, sources=dict(zip(widths, x.sources.values(), strict=True)))
    raise ReelfuseError(f"The model takes inputs of these widths: {widths}. It was given {x.widths}.")


def _paired(x: Inputs, y: Matrix) -> Rows:
    if len(x) != len(y):
        raise ReelfuseError(f"The inputs have {len(x):,} rows, and the target has {len(y):,}.")
    return Rows(x, y, np.arange(len(y)))
