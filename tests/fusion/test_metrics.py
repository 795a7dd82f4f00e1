import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as theirs

from fusion import folds, thresholds
from fusion.inputs import Rows, as_inputs
from fusion.metrics import BY_LABEL, METRICS, Scored, score
from fusion.tasks import Task

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def reference(name, kind, truth, outputs, predicted):
    family, _, average = name.partition("_")
    if kind == "regression":
        tests = {"spearman": stats.spearmanr, "pearson": stats.pearsonr}
        return (
            tests[name](truth[:, 0], outputs[:, 0]).statistic
            if name in tests
            else theirs.mean_squared_error(truth, outputs)
        )
    if family in ("auc", "map", "ap"):
        area = theirs.roc_auc_score if family == "auc" else theirs.average_precision_score
        return area(truth, outputs, average=average or None)
    if kind != "multilabel":
        truth, predicted = truth.argmax(1), predicted.argmax(1)
    if family == "f1":
        return theirs.f1_score(truth, predicted, average=average or None, zero_division=0)
    return {"accuracy": theirs.accuracy_score, "mcc": theirs.matthews_corrcoef}[name](truth, predicted)


@pytest.mark.parametrize("kind", ["multilabel", "multiclass", "binary", "regression"])
@pytest.mark.parametrize("seed", range(3))
def test_every_metric_of_a_bootstrap_sample_equals_scikit_learns_or_scipys_of_its_rows(kind, seed):
    chance, labels = np.random.default_rng(seed), {"binary": 2, "regression": 1}.get(kind, 4)
    task = Task(kind, list(range(labels)))
    # Rounded, so that there are ties.
    truth, outputs = task.decide(chance.random((90, labels)).round(1)), chance.random((90, labels)).round(1)
    scored, weights = (
        Scored(kind, truth, outputs, task.decide(outputs)),
        chance.poisson(1, (2, 90)).astype(float),
    )
    for name, metric in (METRICS | BY_LABEL).items():
        for ours, counts in (
            zip(metric.compute(scored, weights), weights, strict=True) if kind in metric.kinds else []
        ):
            rows = np.repeat(np.arange(90), counts.astype(int))
            assert ours == pytest.approx(
                reference(name, kind, truth[rows], outputs[rows], scored.predicted[rows])
            ), name


def of(name, task, truth, predicted):
    predicted = task.encode(predicted)
    return score(METRICS[name], Scored(task.kind, task.encode(truth), predicted, predicted))


def test_one_label_is_not_scored_as_two_classes():
    assert of("f1_micro", Task("multilabel", ["a"]), [["a"], [], []], [[], [], []]) == 0


def test_a_class_that_training_never_saw_counts_as_missed():
    task = Task("multiclass", ["a", "b"]).covering(["a", "c"])
    assert of("f1_macro", task, ["a", "c"], ["a", "a"]) == pytest.approx((2 / 3 + 0) / 2)


@pytest.mark.parametrize("name", ["spearman", "pearson"])
def test_a_constant_has_no_correlation(name):
    assert np.isnan(of(name, Task("regression", [None]), [1.0, 2.0, 7.0], np.full(3, 0.1)))


def test_tuned_thresholds_help_a_rare_label_on_new_rows_and_cross_fitting_finds_no_gain_in_noise():
    chance, task = np.random.default_rng(0), Task("multilabel", list(range(30)))
    outputs = 1 / (1 + np.exp(4 - 1.5 * chance.normal(size=(6000, 30))))
    y = (chance.random(outputs.shape) < outputs).astype(float)

    def f1(truth, predicted):
        return theirs.f1_score(truth, predicted, average="macro")

    cuts = thresholds.tune(task, outputs[:600], y[:600], calibrated=False)
    new = f1(y[600:], task.decide(outputs[600:], cuts))
    assert new > f1(y[600:], task.decide(outputs[600:])) + 0.1
    assert (
        f1(y[:600], thresholds.cross_fitted(task, outputs[:600], y[:600], np.arange(600), False)) < new + 0.02
    )


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 2)), min_size=8, max_size=60), st.integers(2, 4))
def test_folds_keep_groups_whole_and_none_is_empty(pairs, count):
    groups, classes = np.array([*pairs, *((20 + n, 0) for n in range(count))]).T
    rows = Rows(as_inputs(np.ones((len(groups), 1))), np.eye(3)[classes], groups)
    found = folds.assign(Task("multiclass", [0, 1, 2]), rows, count, seed=0)
    assert set(found) == set(range(count))
    assert all(len(set(found[groups == group])) == 1 for group in groups)


def test_folds_share_a_rare_class_out():
    classes = (np.arange(200) < 10).astype(int)
    rows = Rows(as_inputs(np.ones((200, 1))), np.eye(2)[classes], np.arange(200))
    assert np.bincount(folds.assign(Task("binary", [0, 1]), rows, 5, seed=3)[:10]).tolist() == [2] * 5
