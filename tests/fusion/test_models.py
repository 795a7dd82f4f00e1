import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

import fusion
from fusion import stored
from fusion.inputs import Rows, as_inputs
from fusion.layers.experts import Mixture
from fusion.layers.gmu import GatedUnit
from fusion.models import kernel
from fusion.tasks import Task
from store import ReelfuseError
from tests.planted import SMALL, planted


def test_training_stops_once_dev_stops_improving_and_keeps_the_best_epoch():
    (x, y), (dev_x, dev_y) = planted(200, 0), planted(100, 1)
    fitted = fusion.GMU(**{**SMALL, "epochs": 200}, patience=3).fit(x, y, dev=(dev_x, 1 - dev_y)).fitted
    assert len(fitted.predictor.history) == np.argmax(fitted.predictor.history) + 4 < 200


def test_max_norm_bounds_every_unit():
    network = fusion.GMU(**SMALL, max_norm=0.2).fit(*planted(200, 0)).fitted.predictor.module
    norms = [m.weight.norm(dim=1).max() for m in network.modules() if isinstance(m, torch.nn.Linear)]
    assert max(norms) <= 0.2001


@torch.no_grad()
def test_the_bimodal_unit_is_the_papers_equation():
    unit, (x_v, x_t) = GatedUnit([3, 5], 4).eval(), (torch.randn(6, 3), torch.randn(6, 5))
    h_v, h_t = torch.tanh(unit.project.each[0](x_v)), torch.tanh(unit.project.each[1](x_t))
    z = torch.sigmoid(unit.gate(torch.cat([x_v, x_t], 1)))
    both, only_t = torch.ones(6, 2, dtype=bool), torch.tensor([[False, True]] * 6)
    assert torch.allclose(unit([x_v, x_t], both), z * h_v + (1 - z) * h_t, atol=1e-6)
    assert torch.allclose(unit([x_v, x_t], only_t), h_t)


@torch.no_grad()
def test_three_inputs_have_a_gate_each_and_a_missing_one_is_shut():
    gates = (
        GatedUnit([2, 2, 2], 4)
        .eval()
        .gated([torch.randn(5, 2)] * 3, torch.tensor([[True, False, True]] * 5))[1]
    )
    assert gates.shape == (5, 3, 4)
    assert not gates[:, 1].any()
    assert not torch.allclose(gates[:, 0], gates[:, 2])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([np.ones((9, 2)), np.ones((8, 2))], [0, 1] * 4, "same number of rows"),
        (np.ones((9, 2)), [0, 1] * 4, "9 rows, and the target has 8"),
        (np.array([[1, np.nan]] * 8), [0, 1] * 4, "partly NaN"),
        (np.ones((8, 2)), [0, 1, 2, 3] * 2, "classes or amounts"),
        (np.ones((8, 2)), ["a|b", "a", "b", "a"] * 2, "look like lists"),
        (np.ones((8, 2)), ["Yes", "yes", "no", "no"] * 2, "both 'Yes' and 'yes'"),
        (np.ones((8, 2)), ["a"] * 8, "1 distinct target values"),
        (np.ones((8, 2)), ["a", None] * 4, "row 2 is None"),
        (np.ones((40, 2)), [f"{n}.5 kg" for n in range(40)], "looks like numbers"),
    ],
)
def test_doubtful_arrays_are_refused_with_the_cause(x, y, message):
    with pytest.raises(ReelfuseError, match=message):
        fusion.Concat().fit(x, y)


def test_named_inputs_are_matched_by_name():
    x, y = planted(50, 0)
    model = fusion.GMU(hidden=8, epochs=1).fit(x, y)
    assert np.array_equal(
        model.predict_proba(dict(reversed(x.items()))), model.predict_proba(list(x.values()))
    )
    with pytest.raises(ReelfuseError, match="widths"):
        model.predict({"in0": x["in0"]})


@torch.no_grad()
def test_the_authors_gate_reads_the_projected_features():
    unit, x = GatedUnit([3, 5], 4, on_features=True).eval(), [torch.randn(6, 3), torch.randn(6, 5)]
    h = [torch.tanh(W(x_i)) for W, x_i in zip(unit.project.each, x, strict=True)]
    z = torch.sigmoid(unit.gate(torch.cat(h, 1)))
    assert torch.allclose(unit(x, torch.ones(6, 2, dtype=bool)), z * h[0] + (1 - z) * h[1], atol=1e-6)


@pytest.mark.parametrize("gates", [1, 3])
@torch.no_grad()
def test_a_mixture_weighs_its_experts_probabilities(gates):
    experts, x = [torch.nn.Linear(2, 3), torch.nn.Linear(4, 3)], [torch.randn(5, 2), torch.randn(5, 4)]
    mixture = Mixture([2, 4], experts, gates, "multilabel")
    g = mixture.gate(torch.cat(x, 1)).view(5, 2, gates).softmax(1)
    expected = sum(g[:, i] * experts[i](x[i]).sigmoid() for i in range(2))
    assert torch.allclose(mixture(x, torch.ones(5, 2, dtype=bool)).sigmoid(), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (fusion.GMU, {"gate": "features"}),
        (fusion.GMU, {"head": "logistic"}),
        (fusion.Concat, {"layers": 2, "init": 0.05, "averaging": False}),
        (fusion.MixtureOfExperts, {"tied": True}),
        (fusion.MixtureOfExperts, {"head": "logistic"}),
    ],
)
def test_the_papers_variants_learn(model, options):
    x, y = planted(300, 1)
    assert (model(**SMALL | options).fit(*planted(600, 0)).predict(x) == y).mean() > 0.72


@pytest.mark.parametrize("model", [fusion.GMU, fusion.Attention, fusion.MixtureOfExperts])
def test_shares_follow_the_input_that_holds_the_answer(model):
    chance = np.random.default_rng(0)
    y, first = chance.random((2, 1500)) < 0.5
    # The other input holds a confident guess, and a flag that says it is one.
    x = [np.c_[np.where(told, y, chance.random(1500) < 0.5), told] for told in (first, ~first)]
    shares = model(**SMALL | {"hidden": 4, "head": "logistic", "input_dropout": 0}).fit(x, y).shares(x)
    assert np.allclose(shares.sum(1), 1)
    assert shares[first, 0].mean() > shares[~first, 0].mean() + 0.1


def test_modality_dropout_keeps_a_model_from_resting_on_one_input():
    def rows(seed):
        chance = np.random.default_rng(seed)
        y = chance.random(800) < 0.5
        return [y[:, None] + chance.normal(0, spread, (800, 1)) for spread in (0.02, 0.5)], y

    (sure, vague), y = rows(1)
    errors = [
        np.mean(
            (
                fusion.Concat(**SMALL | {"input_dropout": 0}, modality_dropout=rate)
                .fit(*rows(0))
                .predict_proba([sure * np.nan, vague])[:, 1]
                - y
            )
            ** 2
        )
        for rate in (0, 0.4)
    ]
    assert errors[1] < 0.8 * errors[0]


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression"])
def test_logistic_equals_scikit_learns(task):
    x, labels = planted(300, 0)
    flat = np.hstack(list(x.values()))
    y = {
        "binary": labels[:, 0],
        "multiclass": labels.sum(1),
        "multilabel": labels,
        "regression": flat[:, 0] + flat[:, 5] ** 2,
    }[task]
    ours = fusion.Logistic(c=0.1, balance=0, task=task).fit(x, y, dev=(x, y)).predict_proba(x)
    scaled = StandardScaler().fit_transform(flat)
    if task == "regression":
        theirs = Ridge(10).fit(scaled, y).predict(scaled)[:, None]
    elif task == "multilabel":
        theirs = np.stack(
            [LogisticRegression(C=0.1).fit(scaled, one).predict_proba(scaled)[:, 1] for one in y.T], 1
        )
    else:
        theirs = LogisticRegression(C=0.1).fit(scaled, y).predict_proba(scaled)
    assert np.allclose(ours, theirs, atol=5e-3)


def test_the_kernel_weighs_the_telling_input_and_its_left_out_outputs_are_those_of_a_refit():
    x, y = planted(200, 0)
    x["noise"] = np.random.default_rng(5).normal(size=(200, 40))
    task, rows = Task.infer(y), Rows(as_inputs(x), y.astype(float), np.arange(200))
    learnt = fusion.Kernel().learn(task, rows, rows)
    assert learnt.weights[2] < learnt.weights[:2].min() / 5
    [matrix] = kernel._kernel(learnt.points, learnt.points, learnt.weights)
    standard = (y - y.mean(0)) / y.std(0)
    ridge = np.median((standard - matrix @ learnt.coefficients) / learnt.coefficients)
    without_first = matrix[0, 1:] @ np.linalg.solve(matrix[1:, 1:] + ridge * np.eye(199), standard[1:])
    assert np.allclose(
        learnt.calibration.apply(task, task.link(without_first[None, None])), learnt.left_out[0], atol=0.01
    )


def test_autos_probabilities_are_calibrated_even_without_an_input_that_no_train_row_lacked():
    def rows(seed):
        chance = np.random.default_rng(seed)
        x = chance.normal(size=(2, 2000, 3))
        truth = 1 / (1 + np.exp(2.5 - x[0, :, :2] - x[1, :, :2]))
        return list(x), (chance.random(truth.shape) < truth).astype(int), truth

    x, y, truth = rows(1)
    auto, plain = (
        model.fit(*rows(0)[:2]) for model in (fusion.Auto(trials=3, folds=3), fusion.Concat(**SMALL))
    )
    assert np.abs(auto.predict_proba(x) - truth).mean() < 0.03 < np.abs(plain.predict_proba(x) - truth).mean()
    assert auto.predict_proba([x[0], x[1] * np.nan]).mean() == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize(
    "model", [fusion.GMU(**SMALL), fusion.Logistic(), fusion.Kernel()], ids=lambda one: one.name
)
def test_streamed_rows_give_what_resident_ones_do(model, monkeypatch, tmp_path):
    x, y = planted(300, 0)
    x["in1"][::5] = np.nan
    x["words"] = sparse.random_array((300, 30), density=0.2, rng=0)
    expected = model.changed().fit(x, y).predict_proba(x)
    np.save(tmp_path / "in0.npy", x["in0"])
    x["in0"] = np.load(tmp_path / "in0.npy", "r")
    monkeypatch.setattr(stored, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr("fusion.inputs.CHUNK_VALUES", 2000)
    assert np.allclose(model.changed().fit(x, y).predict_proba(x), expected, atol=0.02)
