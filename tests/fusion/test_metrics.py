import numpy as np
import pytest

from fusion.metrics import scores
from fusion.tasks import Task


def scored(task, truth, predicted):
    return {(s.metric, s.label): s.value for s in scores(task, task.encode(truth), task.encode(predicted))}


def test_multilabel_scores_match_a_worked_example():
    task = Task("multilabel", ["a", "b"])
    assert scored(task, [["a"], ["a", "b"], ["a"]], [["a"], ["a"], ["a", "b"]]) == pytest.approx(
        {
            ("f1_samples", None): (1 + 2 / 3 + 2 / 3) / 3,
            ("f1_micro", None): 6 / 8,
            ("f1_macro", None): 1 / 2,
            ("f1_weighted", None): 3 / 4,
            ("f1", "a"): 1,
            ("f1", "b"): 0,
        }
    )


def test_one_label_is_not_scored_as_two_classes():
    assert scored(Task("multilabel", ["a"]), [["a"], [], []], [[], [], []])["f1_micro", None] == 0


def test_a_class_that_training_never_saw_counts_as_missed():
    task = Task("multiclass", ["a", "b"]).covering(["a", "c"])
    assert scored(task, ["a", "c"], ["a", "a"])["f1_macro", None] == pytest.approx((2 / 3 + 0) / 2)


def test_a_regression_has_correlations_unless_it_is_constant():
    task = Task("regression", [None])
    found = scored(task, [1.0, 2.0, 4.0], [1.0, 3.0, 9.0])
    assert (found["spearman", None], found["mse", None]) == pytest.approx((1, 26 / 3))
    assert list(scored(task, [1.0, 2.0], np.ones(2))) == [("mse", None)]
