"""The models that read sequences, tokens and pixels whole."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.svm import SVR

import fusion
from fusion.inputs import as_inputs
from fusion.layers import pictures
from fusion.layers.neutrosophic import indeterminacy
from fusion.layers.reading import _groups
from fusion.layers.recurrent import AttentiveLSTM
from fusion.noise import noisy
from store import ReelfuseError

QUICK = {"hidden": 32, "epochs": 10, "learning_rate": 0.01, "dropout": 0.1, "batch_size": 32}
QUICK |= {"units": 16, "embedding": 16, "filters": 16, "scale": 0.1, "folds": 2}
OVER_STEPS = ["rnn", "lstm", "text_cnn", "neutrosophic"]
TABLE = np.random.default_rng(9).normal(size=(8, 6))


def make(name, **more):
    kind = fusion.MODELS[name]
    return kind(**{key: value for key, value in (QUICK | more).items() if key in kind.model_fields})


def ordered(rows, seed, form="sequence"):
    """Every row has the tokens 2 and 3 once, side by side among others. The label is which comes first."""
    chance = np.random.default_rng(seed)
    y, texts = chance.random(rows) < 0.5, []
    for first in y:
        others = chance.integers(4, 8, chance.integers(1, 9))
        texts.append(np.insert(others, chance.integers(len(others) + 1), [2, 3] if first else [3, 2]))
    return (
        fusion.tokens(texts, 8) if form == "tokens" else fusion.sequences([TABLE[one] for one in texts])
    ), y


def striped(rows, seed):
    """Stripes that run across or down, too fine to show in a thumbnail."""
    chance = np.random.default_rng(seed)
    y, stripes = chance.random(rows) < 0.5, np.tile([-40, -40, 40, 40], (32, 8))
    shown = [np.roll(stripes if down else stripes.T, chance.integers(4), (0, 1)) for down in y]
    return fusion.pixels(np.array(shown)[..., None] + chance.integers(90, 170, (rows, 32, 32, 3))), y


@pytest.mark.parametrize(
    ("name", "planted"),
    [
        *((name, ordered) for name in [*OVER_STEPS, "memorability"]),
        *((name, lambda *size: ordered(*size, "tokens")) for name in ("rnn", "text_cnn", "neutrosophic")),
        *((name, striped) for name in ("cnn", "alexnet", "neutrosophic")),
        pytest.param("googlenet", striped, marks=pytest.mark.full),
    ],
)
def test_it_learns_what_no_summary_shows_and_nothing_from_shuffled_targets(name, planted):
    (x, y), (new, truth) = planted(400, 0), planted(400, 1)
    assert (make(name).fit(x, y).predict(new) == truth).mean() > 0.95
    assert (fusion.Logistic().fit(x, y).predict(new) == truth).mean() < 0.6
    shuffled = np.random.default_rng(0).permutation(np.concatenate([y, truth]))
    assert (
        abs((make(name, epochs=2).fit(x, shuffled[:400]).predict(new) == shuffled[400:]).mean() - 0.5) < 0.08
    )


@pytest.mark.parametrize("name", OVER_STEPS)
def test_padding_never_changes_a_score(name):
    model, chance = make(name, epochs=1).fit(*ordered(100, 0)), np.random.default_rng(0)
    rows = [chance.normal(size=(steps, 6)) for steps in (1, 2, 3, 5, 6, 7, 11, 300)]
    alone = np.concatenate([model.predict_proba(fusion.sequences([row])) for row in rows])
    assert np.ptp(alone[:, 0]) > 1e-3
    assert np.allclose(model.predict_proba(fusion.sequences(rows)), alone, atol=1e-5)


def test_the_two_directions_are_those_of_torchs_packed_lstm():
    ours, theirs = AttentiveLSTM(3, 4, 0), torch.nn.LSTM(3, 4, batch_first=True, bidirectional=True)
    back = {f"{key}_reverse": weight for key, weight in ours.back.state_dict().items()}
    theirs.load_state_dict(ours.ahead.state_dict() | back)
    x, lengths = torch.randn(3, 5, 3), torch.tensor([5, 3, 1])
    packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True)
    expected, mask = (
        torch.nn.utils.rnn.pad_packed_sequence(theirs(packed)[0], True)[0],
        torch.arange(5) < lengths[:, None],
    )
    assert torch.allclose(ours._states(x, mask)[mask], expected[mask], atol=1e-6)


@given(st.lists(st.integers(0, 5000), min_size=1, max_size=200))
def test_groups_hold_each_row_once_and_one_long_row_pads_few_others(lengths):
    groups = [group.tolist() for group in _groups(torch.tensor(lengths))]
    assert sorted(sum(groups, [])) == [row for row, length in enumerate(lengths) if length]  # noqa: RUF017
    assert sum(len(group) * max(lengths[row] for row in group) for group in groups) <= 30 * sum(lengths)


def test_attention_finds_the_step_that_holds_each_of_two_amounts_and_training_stops_on_spearman(tmp_path):
    def marked(rows, seed):
        chance = np.random.default_rng(seed)
        steps, places = chance.normal(size=(rows, 10, 3)), chance.integers(10, size=rows)
        steps[..., 0] = 3 * (np.arange(10) == places[:, None])
        return fusion.sequences(steps), steps[np.arange(rows), places, 1:] * [1, 100] + [0, 500], places

    (x, y, _), (new, truth, places) = marked(600, 0), marked(200, 1)
    lstm = make("lstm", task="regression", step_noise=0.15).fit(x, y)
    assert 0.9 < max(lstm.fitted.predictor.history) <= 1
    make("memorability", task="regression").fit(x, y).save(tmp_path)
    model = fusion.load(tmp_path)
    for ours, theirs in zip(model.predict(new).T, truth.T, strict=True):
        assert stats.spearmanr(ours, theirs).statistic > 0.9
        assert np.abs(ours - theirs).mean() < 0.3 * theirs.std()
    weights = np.array(model.attention(new)["0"])
    assert np.allclose(weights.sum(1), 1)
    assert (np.abs(weights.argmax(1) - places) <= 1).mean() > 0.7


@pytest.mark.parametrize("window", [3, 7])
def test_indeterminacy_is_the_normalized_distance_from_the_local_mean(window):
    x = np.random.default_rng(0).normal(size=(9, 12))
    sums, counts = (ndimage.uniform_filter(one, window, mode="constant") for one in (x, np.ones_like(x)))
    distance = np.abs(x - sums / counts)
    found = indeterminacy(
        torch.tensor(np.pad(x, [(0, 4), (0, 0)]))[None], torch.arange(13)[None] < 9, window
    )[0]
    assert np.allclose(found[:9], (distance - distance.min()) / np.ptp(distance), atol=1e-5)
    assert not found[9:].any()


def test_at_full_scale_the_convolutions_have_the_published_sizes():
    def weights(network):
        return sum(one.weight.numel() for one in network.modules() if isinstance(one, torch.nn.Conv2d))

    assert weights(pictures.alexnet(1)) == 96 * 3 * 121 + 256 * 96 * 25 + 9 * 384 * (256 + 384 + 256)
    assert round(weights(pictures.googlenet(1)) / 1e6, 1) == 6.0
    assert pictures.googlenet(1).eval()(torch.zeros(1, 3, 64, 64)).shape == (1, 1024, 1, 1)


def test_the_svm_and_the_forest_answer_as_scikit_learns_do():
    chance = np.random.default_rng(0)
    x, new = (chance.normal(size=(rows, 5)).astype(np.float32) for rows in (200, 50))
    y = np.sin(x[:, 0]) + x[:, 1] ** 2
    y, dev = (y - y.mean()) / y.std(), (new, np.zeros(50) + 0.5)
    forest = RandomForestRegressor(20, min_samples_leaf=3, max_features="sqrt", random_state=0).fit(x, y)
    assert np.allclose(
        fusion.Forest(trees=20).fit(x, y, dev=dev).predict(new), forest.predict(new), atol=0.02
    )
    scaled, later = ((one - x.mean(0)) / x.std(0) for one in (x, new))
    assert np.allclose(
        fusion.SVM().fit(x, y, dev=dev).predict(new), SVR().fit(scaled, y).predict(later), atol=0.01
    )


def test_noise_is_measured_in_the_train_rows_deviation_whatever_the_form():
    chance = np.random.default_rng(0)
    x = as_inputs(
        {
            "vectors": chance.normal(size=(300, 2)) * [5, 50],
            "steps": fusion.sequences(chance.normal(size=(300, 4, 2)) * [5, 50]),
            "pixels": fusion.pixels(chance.integers(108, 148, (300, 8, 8, 3))),
            "tokens": fusion.tokens(chance.integers(2, 9, (300, 20)), 9),
        }
    )
    found = {name: noisy(x.take(slice(200)), name, 0.5, 0, np.zeros) for name in x.sources}
    assert np.allclose((found["vectors"].values - x.values("vectors")).std(0), [2.5, 25], rtol=0.15)
    assert np.allclose((found["steps"].wholes().flat - x.wholes("steps").flat).std(0), [2.5, 25], rtol=0.15)
    assert (found["pixels"].wholes().flat - x.wholes("pixels").flat.astype(int)).std() == pytest.approx(
        5.8, 0.05
    )
    assert found["tokens"].wholes().lengths.mean() == pytest.approx(16, 0.05)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: fusion.LSTM().fit(np.eye(9), [0, 1, 0] * 3), "reads sequence or tokens.*`sequence = true`"),
        (lambda: fusion.LSTM(step_noise={"x": 1}).fit(*ordered(9, 0)), "names no sequence 'x'"),
        (lambda: make("rnn", epochs=1).fit(*ordered(30, 0)).predict(np.ones((2, 6))), "must be sequence of"),
        (lambda: fusion.sequences([np.ones((2, 3)), np.ones((2, 4))]), "one width"),
        (lambda: fusion.sequences([np.full((2, 3), np.nan)]), "Row 1 holds NaN"),
        (lambda: fusion.tokens([[1, 9]], 9), "from 0 to 8"),
        (lambda: fusion.pixels(np.ones((2, 4, 4, 3)) / 2), "from 0 to 255"),
        (lambda: fusion.pixels(np.ones((2, 3, 4, 4), int)), r"\[height, width, 3\]"),
    ],
)
def test_an_input_of_the_wrong_form_is_refused(attempt, message):
    with pytest.raises(ReelfuseError, match=message):
        attempt()
