"""What holds for every model in the registry."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse

import fusion
from tests.planted import SMALL, planted

QUICK = SMALL | {
    "trials": 4,
    "folds": 2,
    "width": 16,
    "units": 16,
    "scale": 0.05,
    "trees": 20,
    "batch_size": 64,
}
DEEP = ("googlenet", "alexnet", "neutrosophic", "memorability")


def in_its_form(kind, x):
    """Each dense input as steps, or as a picture of one colour, for the models that read those."""

    def whole(matrix):
        rows = [None if np.isnan(row).all() else row for row in matrix]
        if kind.reads[0] == "sequence":
            return [None if row is None else np.tile(row, (2 + (row[1] > 0), 1)) for row in rows]
        shades = (None if row is None else np.uint8(np.clip(128 + 40 * row[:3], 0, 255)) for row in rows)
        return [None if shade is None else np.tile(shade, (8, 8, 1)) for shade in shades]

    def source(matrix):
        wrap = fusion.sequences if kind.reads[0] == "sequence" else fusion.pixels
        found = wrap([*whole(matrix), *whole(np.zeros((1, matrix.shape[1])))])
        return replace(found, values=found.values[:-1], present=found.present[:-1])

    return {
        name: source(one) if kind.reads and isinstance(one, np.ndarray) else one for name, one in x.items()
    }


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.full] * (name in DEEP)) for name in fusion.MODELS]
)
def make(request, monkeypatch):
    kind = fusion.MODELS[request.param]
    inputs = fusion.estimator.as_inputs
    monkeypatch.setattr(fusion.estimator, "as_inputs", lambda x: inputs(in_its_form(kind, x)))
    return lambda **more: kind(**{k: v for k, v in (QUICK | more).items() if k in kind.model_fields})


@pytest.mark.parametrize("inputs", [1, 3])
def test_it_learns_a_signal_in_each_input(make, inputs):
    x, y = planted(300, 1, inputs)
    assert (make().fit(*planted(500, 0, inputs)).predict(x) == y).mean() > 0.85


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (lambda a: np.where(a > 0.6, "high", np.where(a < -0.6, "low", "mid")), "multiclass"),
        (lambda a: a > 0, "binary"),
        (lambda a: 1000 + 50 * a, "regression"),
    ],
)
def test_the_task_follows_from_the_target_and_predictions_come_in_its_form(make, target, task):
    (x, _), (new, _) = planted(400, 0), planted(200, 1)
    model = make(epochs=8).fit(x, target(x["in0"][:, 0]))
    predicted, truth = model.predict(new), target(new["in0"][:, 0])
    assert model.fitted.task.kind == task
    if task == "regression":
        assert np.abs(predicted - truth).mean() < 25
    else:
        assert (predicted == truth).mean() > 0.7
        assert np.allclose(model.predict_proba(new).sum(1), 1)


def test_a_row_is_predicted_from_the_inputs_that_it_has_whatever_its_batch_and_after_saving(make, tmp_path):
    def rows(seed):
        x, y = planted(400, seed)
        x["words"] = sparse.random_array((400, 20), density=0.1, rng=seed).tocsr()
        return x, [[name for name, has in zip("ab", row, strict=True) if has] for row in y], y

    x, labels, _ = rows(0)
    x["in1"][::3] = np.nan
    model = make().fit(x, labels)
    x, _, y = rows(1)
    x["in1"][:] = np.nan
    assert (
        np.mean([("a" in labels) == has for labels, has in zip(model.predict(x), y[:, 0], strict=True)]) > 0.8
    )
    outputs = model.predict_proba(x)
    assert np.allclose(
        model.predict_proba({name: one[:1] for name, one in x.items()}), outputs[:1], atol=1e-4
    )
    assert np.isfinite(
        model.predict_proba(
            {name: one[:1] * 0 if name == "words" else one[:1] * np.nan for name, one in x.items()}
            | {"words": sparse.csr_array((1, 20))}
        )
    ).all()
    model.save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "model.safetensors"]
    assert np.allclose(fusion.load(tmp_path).predict_proba(x), outputs, atol=1e-6)
    assert fusion.load(tmp_path).predict(x) == model.predict(x)


def test_the_seed_decides_the_numbers_the_callers_random_state_is_kept_and_noise_scores_at_chance(make):
    x, y = planted(200, 0)
    y = np.random.default_rng(0).permutation(y)
    new, truth = planted(1000, 1)
    state = torch.get_rng_state()
    first, again, other = (
        make(epochs=2, seed=seed, trials=2).fit(x, y).predict_proba(new) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())
    assert 0.3 < ((first > 0.5) == truth).mean() < 0.7
