"""What is to be predicted: the kind of target, and its values as a matrix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from store.errors import ReelfuseError

Kind = Literal["multilabel", "multiclass", "binary", "regression"]
Matrix = NDArray[Any]
Targets = Sequence[Any] | Matrix

MAX_LABELS = 2_000
THRESHOLD = 0.5
CERTAINTY = 1e-7


class Diverged(ReelfuseError):
    pass


@dataclass(frozen=True)
class Task:
    kind: Kind
    labels: list[Any]
    """The output columns, from the train rows alone. An amount by itself is None."""
    indicator: bool = False
    """Whether the targets came as a 0/1 matrix, and predictions should too."""

    @classmethod
    def infer(cls, y: Targets, kind: Kind | None = None) -> "Task":
        if isinstance(y, np.ndarray) and y.ndim == 2:
            if kind == "regression":
                return cls.of_amounts(list(range(y.shape[1])), y, kind)
            if kind not in (None, "multilabel") or not np.isin(y, (0, 1)).all():
                raise ReelfuseError(
                    "A 2-D target must hold only 0 and 1, with a column for each label. "
                    'For several amounts, set task = "regression".'
                )
            return cls("multilabel", list(range(y.shape[1])), indicator=True)
        values = _plain(y)
        labels = _distinct(values)
        kind = _checked_kind(kind, _is_list(values[0]), labels)
        if kind == "regression":
            return cls(kind, [None])
        if not (1 if kind == "multilabel" else 2) <= len(labels) <= MAX_LABELS:
            raise ReelfuseError(
                f"The train rows have {len(labels):,} distinct target values. "
                f"A classifier needs from 2 to {MAX_LABELS:,}."
            )
        _check_spellings(labels)
        return cls(kind, labels)

    @classmethod
    def of_amounts(cls, names: list[Any], y: Matrix, kind: Kind | None) -> "Task":
        if kind not in (None, "regression") or not np.isfinite(y).all():
            raise ReelfuseError("Several targets must all be finite amounts, and their task a regression.")
        if kind is None and (y == y.round()).all():
            raise ReelfuseError(
                'The targets hold whole numbers. If those are amounts, set task = "regression". '
                "Classes need an experiment each, and labels one list column."
            )
        return cls("regression", names)

    def covering(self, y: Targets) -> "Task":
        """This task with a column added for each label that training never saw, so that misses count."""
        if self.kind == "regression" or self.indicator:
            return self
        known = set(self.labels)
        labels = self.labels + [one for one in _distinct(_plain(y)) if one not in known]
        if len(labels) > 2 * MAX_LABELS:
            raise ReelfuseError(
                f"The target has {len(labels):,} distinct values, and may have {2 * MAX_LABELS:,}."
            )
        _check_spellings(labels)
        return Task(self.kind, labels)

    def encode(self, y: Targets) -> Matrix:
        """Targets as [rows, labels]."""
        if self.indicator or self.kind == "regression":
            return np.asarray(y, np.float64).reshape(len(y), -1)
        columns = {label: column for column, label in enumerate(self.labels)}
        matrix = np.zeros((len(y), len(columns)))
        for row, value in enumerate(_plain(y)):
            matrix[
                row, [columns[one] for one in (value if _is_list(value) else [value]) if one in columns]
            ] = 1
        return matrix

    @property
    def has_thresholds(self) -> bool:
        return self.kind in ("multilabel", "binary")

    def link(self, logits: Matrix) -> Matrix:
        """To probabilities. Amounts stay as they are."""
        from scipy.special import expit, softmax

        if self.kind == "regression":
            return logits
        return expit(logits) if self.kind == "multilabel" else softmax(logits, -1)

    def logits(self, outputs: Matrix) -> Matrix:
        if self.kind == "regression":
            return outputs
        kept = np.clip(outputs, CERTAINTY, 1 - CERTAINTY)
        return np.log(kept / (1 - kept) if self.kind == "multilabel" else kept)

    def label_weights(self, y: Matrix, balance: float) -> Matrix:
        """What each label's positives weigh in the loss, so that rare labels count."""
        positives = np.maximum(y.sum(0), 1)
        others = np.maximum(len(y) - positives, 1) if self.kind == "multilabel" else positives.mean()
        return (others / positives) ** balance

    def loss(self, logits: Matrix, y: Matrix, label_weights: Matrix | float = 1) -> tuple[float, Matrix]:
        """The summed cross-entropy, or half the squared error, and its slope in each logit."""
        if self.kind == "regression":
            return float(np.square(logits - y).sum() / 2), logits - y
        outputs, weighted = self.link(logits), y * label_weights
        weights = weighted + 1 - y if self.kind == "multilabel" else weighted.sum(1, keepdims=True)
        right = np.where(y, outputs, 1 - outputs if self.kind == "multilabel" else 1)
        return float(-(weights * np.log(np.maximum(right, 1e-300))).sum()), weights * (outputs - y)

    def decide(self, scores: Matrix, cuts: Matrix | None = None) -> Matrix:
        """Scores to predictions, both as [rows, labels]. Without tuned `cuts`, the threshold is 0.5."""
        if self.kind == "regression":
            return scores
        if self.kind == "multilabel":
            return (scores >= (THRESHOLD if cuts is None else cuts)).astype(np.float64)
        if self.kind == "binary" and cuts is not None:
            return np.stack([scores[:, 1] < cuts[1], scores[:, 1] >= cuts[1]], 1).astype(np.float64)
        return (np.arange(scores.shape[1]) == scores.argmax(1, keepdims=True)).astype(np.float64)

    def decode(self, predicted: Matrix) -> Any:
        """Predictions in the form that the targets came in."""
        if self.kind == "regression":
            return predicted[:, 0] if self.labels == [None] else predicted
        if self.indicator:
            return predicted.astype(np.int64)
        if self.kind == "multilabel":
            return [[self.labels[column] for column in np.flatnonzero(row)] for row in predicted]
        return np.asarray(self.labels)[predicted.argmax(1)]


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | set)


def _plain(y: Targets) -> list[Any]:
    values = [value.tolist() if isinstance(value, np.ndarray | np.generic) else value for value in y]
    for row, value in enumerate(values, 1):
        if value is None or (isinstance(value, float) and not math.isfinite(value)):
            raise ReelfuseError(
                f"The target of row {row} is {value}. Leave out the rows that have no target."
            )
    return values


def _distinct(values: list[Any]) -> list[Any]:
    return sorted({one for value in values for one in (value if _is_list(value) else [value])})


def _check_spellings(labels: list[Any]) -> None:
    seen: dict[str, Any] = {}
    for label in labels:
        if (first := seen.setdefault(str(label).strip().lower(), label)) != label:
            raise ReelfuseError(f"The target has both '{first}' and '{label}'. Spell each class one way.")


def _checked_kind(asked: Kind | None, lists: bool, labels: list[Any]) -> Kind:
    numbers = all(isinstance(label, int | float) for label in labels)
    if asked is not None:
        fits = lists == (asked == "multilabel") and (numbers or asked != "regression")
        if not fits or (asked == "binary" and len(labels) != 2):
            raise ReelfuseError(f"The task cannot be {asked}: the target holds values such as {labels[:5]}.")
        return asked
    if lists:
        return "multilabel"
    if len(labels) <= 2:
        return "binary"
    if numbers and any(label != int(label) for label in labels):
        return "regression"
    if numbers:
        raise ReelfuseError(
            "The target holds whole numbers, which could be classes or amounts. "
            'Set task = "multiclass" or task = "regression".'
        )
    if joined := [label for label in labels if "|" in str(label)]:
        raise ReelfuseError(
            f"The target holds values such as '{joined[0]}', which look like lists. "
            'Name the column in its dataset\'s `labels`, or set task = "multiclass".'
        )
    if sum(str(label).lstrip("-+$")[:1].isdigit() for label in labels) > max(20, len(labels) / 2):
        raise ReelfuseError(
            f"The target is text, but most of it looks like numbers ('{labels[0]}' … '{labels[-1]}'). "
            'Write plain numbers in every row, or set task = "multiclass".'
        )
    return "multiclass"
