import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

import fusion
from fusion.layers.gmu import GatedUnit
from store import ReelfuseError

SMALL = {"hidden": 32, "epochs": 25, "learning_rate": 0.01, "input_dropout": 0.1, "dropout": 0.1}


def planted(rows, seed, inputs=2):
    """Label i can be read from input i alone."""
    chance = np.random.default_rng(seed)
    x = {f"in{i}": chance.normal(size=(rows, 4 + i)).astype(np.float32) for i in range(inputs)}
    return x, np.stack([matrix[:, 0] > 0 for matrix in x.values()], 1).astype(int)


@pytest.fixture(params=fusion.MODELS)
def kind(request):
    return fusion.MODELS[request.param]


@pytest.mark.parametrize("head", ["maxout", "logistic"])
@pytest.mark.parametrize("inputs", [1, 2, 3])
def test_every_model_learns_a_signal_in_each_input(kind, head, inputs):
    model = kind(head=head, **SMALL).fit(*planted(600, 0, inputs))
    x, y = planted(300, 1, inputs)
    assert (model.predict(x) == y).mean() > 0.88


def test_a_saved_model_predicts_the_same(kind, tmp_path):
    x, y = planted(100, 0)
    model = kind(hidden=8, epochs=2).fit(x, y)
    model.save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "model.safetensors"]
    assert np.array_equal(fusion.load(tmp_path).predict_proba(x), model.predict_proba(x))


def test_the_seed_decides_the_numbers_and_the_callers_random_state_is_kept(kind):
    x, y = planted(100, 0)
    state = torch.get_rng_state()
    first, again, other = (kind(hidden=8, epochs=2, seed=s).fit(x, y).predict_proba(x) for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_a_row_is_predicted_from_the_inputs_that_it_has_whatever_its_batch(kind):
    x, y = planted(600, 0)
    x["in1"][::3] = np.nan
    model = kind(**SMALL).fit(x, y)
    x, y = planted(300, 1)
    x["in1"][:] = np.nan
    assert (model.predict(x)[:, 0] == y[:, 0]).mean() > 0.88
    alone = model.predict_proba({name: matrix[:1] for name, matrix in x.items()})
    assert np.allclose(alone, model.predict_proba(x)[:1], atol=1e-5)


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (lambda a: [["pos"] * int(v > 0) + ["all"] for v in a], "multilabel"),
        (lambda a: np.where(a > 0.6, "high", np.where(a < -0.6, "low", "mid")), "multiclass"),
        (lambda a: a > 0, "binary"),
        (lambda a: 1000 + 50 * a, "regression"),
    ],
)
def test_the_task_follows_from_the_target_and_predictions_come_in_its_form(target, task):
    (x, _), (new, _) = planted(600, 0), planted(200, 1)
    model = fusion.GMU(**SMALL).fit(x, target(x["in0"][:, 0]))
    predicted, truth = model.predict(new), target(new["in0"][:, 0])
    assert model.fitted.task.kind == task
    if task == "regression":
        assert np.abs(predicted - truth).mean() < 15
    else:
        assert (
            np.mean(
                [sorted(np.ravel(p)) == sorted(np.ravel(t)) for p, t in zip(predicted, truth, strict=True)]
            )
            > 0.8
        )


def test_shuffled_targets_score_at_chance():
    x, y = planted(600, 0)
    model = fusion.GMU(**SMALL).fit(x, np.random.default_rng(0).permutation(y))
    x, y = planted(1000, 1)
    assert f1_score(y, model.predict(x), average="macro") < 0.62


def test_training_stops_once_dev_stops_improving_and_keeps_the_best_epoch():
    (x, y), (dev_x, dev_y) = planted(200, 0), planted(100, 1)
    fitted = fusion.GMU(**{**SMALL, "epochs": 200}, patience=3).fit(x, y, dev=(dev_x, 1 - dev_y)).fitted
    assert len(fitted.history) == np.argmax(fitted.history) + 4 < 200


def test_max_norm_bounds_every_unit():
    network = fusion.GMU(**SMALL, max_norm=0.2).fit(*planted(200, 0)).fitted.network
    norms = [m.weight.norm(dim=1).max() for m in network.modules() if isinstance(m, torch.nn.Linear)]
    assert max(norms) <= 0.2001


@torch.no_grad()
def test_the_bimodal_unit_is_the_papers_equation():
    unit, (x_v, x_t) = GatedUnit([3, 5], 4).eval(), (torch.randn(6, 3), torch.randn(6, 5))
    h_v, h_t = torch.tanh(unit.encoders[0](x_v)), torch.tanh(unit.encoders[1](x_t))
    z = torch.sigmoid(unit.gate(torch.cat([x_v, x_t], 1)))
    both, only_t = torch.ones(6, 2, dtype=bool), torch.tensor([[False, True]] * 6)
    assert torch.allclose(unit([x_v, x_t], both), z * h_v + (1 - z) * h_t, atol=1e-6)
    assert torch.allclose(unit([x_v, x_t], only_t), h_t)


@torch.no_grad()
def test_three_inputs_have_a_gate_each_and_a_missing_one_is_shut():
    gates = (
        GatedUnit([2, 2, 2], 4).eval().gates([torch.randn(5, 2)] * 3, torch.tensor([[True, False, True]] * 5))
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
