"""An experiment's protocol: seeds, folds, ablations, searches, intervals and leaks."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import f1_score

import fusion
from fusion import stored, training
from fusion.study import comparison
from store import ReelfuseError
from tests.planted import planted, study
from tests.projects import embedding

MACRO = "metric = 'f1_macro' AND split = 'test' AND fold IS NULL"


def test_seeds_an_ablation_and_removals_show_which_inputs_matter(folder):
    study(folder, 'inputs = ["a", "b", "c"]\nmodels = ["concat"]\nseeds = 2\nablation = true')
    assert folder.build()["e"]["models_trained"] == 2 * (7 + 3)
    rows = folder.sql(
        "SELECT inputs, mean, deviation, low, high, p_value FROM comparisons "
        "WHERE model = 'concat' AND thresholds = 'fixed' ORDER BY rank"
    )
    assert {inputs for inputs, *_ in rows[:2]} == {"a+b", "a+b+c"}
    assert rows[1][-1] > 0.05 > max(p for *_, p in rows[2:])
    for inputs, mean, deviation, low, high, _ in rows:
        runs = folder.sql(
            f"SELECT value FROM metrics WHERE {MACRO} AND model = 'concat' AND inputs = '{inputs}' "
            "AND thresholds = 'fixed' AND condition IS NULL"
        )
        assert (mean, deviation) == pytest.approx((np.mean(runs), np.std(runs, ddof=1)))
        assert low < mean < high
    removed = dict(
        folder.sql(
            f"SELECT condition, avg(value) FROM metrics WHERE {MACRO} AND inputs = 'a+b+c' "
            "AND thresholds = 'fixed' GROUP BY 1"
        )
    )
    assert removed["without a"] < removed[None] - 0.1 < removed["without c"]
    assert "Fusion helps" in folder.cli("run")
    folder.edit("reelfuse.toml", "seeds = 2", "seeds = 3")
    assert folder.build()["e"] == {"models_trained": 10, "models_reused": 20}


def test_the_winner_is_chosen_without_test_rows_and_predicts_with_the_thresholds_that_won(folder):
    settings = 'inputs = ["a", "b"]\nmodels = ["gmu", "logistic"]'
    study(folder, settings).build()
    ranking = "SELECT model, inputs, thresholds, rank, chosen, ranked_by FROM comparisons ORDER BY ALL"
    before, ids = folder.sql(ranking), [str(n) for n in range(280, 400)]
    truth = dict(folder.sql("SELECT id, y FROM items"))
    predicted = fusion.trained(folder.store, "e").predict(folder.store, ids)
    hot = [
        [[name in labels for name in "AB"] for labels in some]
        for some in ([truth[one] for one in ids], predicted)
    ]
    assert folder.sql("SELECT mean FROM comparisons WHERE chosen") == [
        (pytest.approx(f1_score(*hot, average="macro")),)
    ]
    study(
        folder, settings, columns={"y": [str(truth[str(n)]) if n < 280 else "A" for n in range(400)]}
    ).build()
    assert folder.sql(ranking) == before


def test_the_same_seed_gives_the_same_numbers_and_auto_is_the_default(folder):
    study(folder, 'inputs = ["a", "b"]\noptions = {auto = {trials = 2, folds = 2}}').build()
    tables = [f"FROM {view} ORDER BY ALL" for view in ("metrics", "predictions", "comparisons")]
    before = list(map(folder.sql, tables))
    assert folder.sql("SELECT model, inputs FROM comparisons WHERE chosen") == [("auto", "a+b")]
    shutil.rmtree(folder.path / "data")
    folder.build()
    assert list(map(folder.sql, tables)) == before


def test_folds_hold_each_train_row_out_once_with_its_group_and_refit_the_vocabulary(folder):
    # A group's own word gives its labels away, but only to a vocabulary or a model that has seen the group.
    groups = np.arange(400) // 4
    labels = np.random.default_rng(0).choice(["A", "B"], 100)[groups]
    columns = {"user": groups, "y": labels, "text": [f"common word{group}" for group in groups]}
    words = embedding("words", "text", "ngrams", extra='unit = "words"')
    study(
        folder,
        'inputs = ["words"]\nmodels = ["logistic"]\nfolds = 4\ngroup = "user"',
        columns=columns,
        more=words,
    ).build()
    held = "FROM predictions JOIN items USING (id) WHERE model = 'logistic' AND label = 'A'"
    held += " AND predictions.split = 'held_out'"
    assert folder.sql(
        f"SELECT count(*), count(DISTINCT id), count(DISTINCT (user, fold)), max(items.split) {held}"
    ) == [(200, 200, 50, "train")]
    assert folder.sql("FROM predictions WHERE fold NOT NULL AND split = 'test'") == []
    assert folder.sql("SELECT DISTINCT ranked_on FROM comparisons") == [("held_out",)]
    manifest = folder.manifest
    widths = sorted(one.form.width for one in manifest.vectors.values() if one.encoder["encoder"] == "ngrams")
    assert widths == [38, 38, 39, 39, 51]
    folder.cli("gc")
    assert folder.build()["e"]["models_trained"] == 0


def test_a_search_is_pruned_goes_on_after_an_interruption_and_leaves_set_options_alone(folder, monkeypatch):
    settings = 'inputs = ["a", "b"]\nmodels = ["gmu"]\ndefaults = {hidden = 8, epochs = 6}\n'
    settings += "options = {gmu = {search = 9}}"
    study(folder, settings).build()
    [unbroken] = folder.manifest.searches.values()
    assert len(unbroken) == 9
    assert any(trial.score is None and len(trial.history) < 6 for trial in unbroken)
    best, model = max(unbroken, key=lambda trial: trial.score or 0), fusion.trained(folder.store, "e", "gmu")
    assert "hidden" not in best.options
    assert (model.hidden, model.learning_rate) == (8, best.options["learning_rate"])

    shutil.rmtree(folder.path / "data")
    train, calls = training.train, []

    def counted(*arguments):
        calls.append(None)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return train(*arguments)

    monkeypatch.setattr(training, "train", counted)
    with pytest.raises(KeyboardInterrupt):
        folder.build()
    folder.cli("gc")
    folder.build()
    assert list(folder.manifest.searches.values()) == [unbroken]
    assert len(calls) == 9 + 1 + 4


def test_the_papers_search_draws_25_trials_from_its_ranges(folder):
    study(folder, 'inputs = ["a"]\nmodels = ["single"]\nsearch = "paper"\ndefaults = {epochs = 1}').build()
    [trials] = folder.manifest.searches.values()
    assert len(trials) == 25
    assert {trial.options["hidden"] for trial in trials} == {64, 128, 256, 512}
    assert all(
        0.3 <= trial.options["dropout"] <= 0.7 and 5 <= trial.options["max_norm"] <= 20 for trial in trials
    )


def test_intervals_cover_the_truth_and_equal_models_are_seldom_told_apart(monkeypatch):
    monkeypatch.setattr(comparison, "SAMPLES", 200)
    chance, covered, told_apart = np.random.default_rng(0), 0, 0
    for _ in range(200):
        # Rows come in pairs that are right or wrong together, which the groups have to account for.
        truth, groups = np.ones((300, 1)), np.arange(300) // 2
        runs = [
            comparison.Scored("multilabel", truth, truth, 1.0 * (chance.random((150, 1)) < 0.7)[groups])
            for _ in range(2)
        ]
        samples = [comparison.resampled("accuracy", [run], groups, 0) for run in runs]
        low, high = comparison.interval(samples[0])
        covered += low <= 0.7 <= high
        told_apart += comparison.p_values([samples[1] - samples[0]])[0] < 0.05
    assert 180 <= covered < 200
    assert 0 < told_apart <= 18


def test_rare_labels_and_many_models_leave_intervals_and_tests_their_power():
    truth = np.eye(20)[np.r_[np.arange(20), np.zeros(60, int)]]
    samples = comparison.resampled(
        "f1_macro", [comparison.Scored("multilabel", truth, truth, truth)], np.arange(80), 0
    )
    assert comparison.interval(samples) == pytest.approx([1, 1])
    assert max(comparison.p_values([np.random.default_rng(0).normal(1, 0.1, 1000)] * 200)) < 0.001


def test_a_better_kind_of_model_does_not_pass_for_a_gain_from_fusion(folder):
    amounts = planted(400, 0)[0]["in0"].sum(1) / 1000 + np.random.default_rng(2).normal(0, 1e-4, 400)
    settings = 'inputs = ["a", "c"]\nmodels = ["logistic"]'
    study(folder, settings, columns={"amount": amounts}).edit(
        "reelfuse.toml", 'target = "y"', 'target = "amount"'
    )
    output = folder.cli("run")
    assert "Fusion has not been shown to help" in output
    assert "e-0" in output
    mse = dict(folder.sql("SELECT model || ' ' || inputs, mean FROM comparisons"))
    assert mse["logistic a"] == pytest.approx(mse["logistic a+c"], rel=0.2)
    assert mse["single a"] > 2 * mse["logistic a+c"]


def test_groups_in_two_splits_are_refused_and_too_few_give_no_interval(folder):
    settings = 'inputs = ["a", "b"]\nmodels = ["logistic"]\ngroup = "user"'
    with pytest.raises(ReelfuseError, match="group 0 is in more than one split"):
        study(folder, settings, columns={"user": np.arange(400) % 40}).build()
    assert "too few" in study(folder, settings, columns={"user": np.arange(400) // 40}).cli("run")
    assert folder.sql("SELECT count(low), count(p_value) FROM comparisons") == [(0, 0)]


def test_a_score_that_is_undefined_on_dev_chooses_no_winner(folder):
    columns = {"kind": ["x" if n % 2 or 200 <= n < 280 else "z" for n in range(400)]}
    study(folder, 'inputs = ["a"]\nmodels = ["logistic"]\nmetric = "auc_macro"', columns=columns)
    folder.edit("reelfuse.toml", 'target = "y"', 'target = "kind"')
    assert "auc_macro is undefined on the dev rows" in folder.cli("run", ok=False)


def test_checks_find_a_near_duplicate_across_splits_and_an_input_that_tells(folder):
    chance = np.random.default_rng(0)
    wide, y = chance.normal(3, 1, (400, 80)), chance.choice(["A", "B"], 400)
    settings = 'inputs = ["a", "wide"]\nmodels = ["concat"]'
    assert "Warning" not in study(folder, settings, columns={"y": y}, vectors={"wide": wide}).cli("run")
    wide[399] = wide[7] + chance.normal(0, 0.05, 80)
    told = planted(400, 0)[0]["in0"] + 9 * (y == "A")[:, None]
    output = study(folder, settings, columns={"y": y}, vectors={"wide": wide, "a": told}).cli("run")
    assert "1 of 200 dev and test rows nearly equal a train row in wide, as '399' does '7'" in output
    assert "a alone gives the target away" in output


def test_vectors_mapped_from_disk_give_the_same_scores(folder, monkeypatch):
    study(folder, 'inputs = ["a", "b"]\nmodels = ["gmu"]').build()
    before = folder.sql("FROM comparisons")
    shutil.rmtree(folder.path / "data")
    monkeypatch.setattr(stored, "IN_MEMORY_BYTES", 0)
    folder.build()
    assert folder.sql("FROM comparisons") == before


UNDER_A_CAP = """
import os, resource, sys
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # Its own reserves a gigabyte, which the cap would count.
import fusion, store, torch
from fusion import stored
stored.IN_MEMORY_BYTES = 2**26
fusion.Concat(epochs=1, hidden=8).fit(torch.rand(64, 8192).numpy(), [0, 1] * 32)
used = int(next(line for line in open("/proc/self/status") if "VmData" in line).split()[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 900 * 2**20,) * 2)
films = store.open(sys.argv[1])
print(max(fusion.Concat(epochs=1, hidden=8).fit(films, "y", inputs=["wide"]).fitted.predictor.history))
"""


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_training_streams_vectors_that_are_larger_than_the_memory_it_may_take(folder):
    rows = 50_000
    wide = np.random.default_rng(0).standard_normal((rows, 8192), np.float32)
    y = np.arange(rows) % 2
    wide[:, :64] += y[:, None]
    study(folder, 'inputs = ["wide"]', rows, {"y": np.array(["A", "B"])[y]}, {"wide": wide}).build(
        "items", "wide"
    )
    assert wide.nbytes > 1.7 * 900 * 2**20
    assert float(subprocess.check_output([sys.executable, "-c", UNDER_A_CAP, folder.path])) > 0.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('models = ["gmuu"]', "Did you mean 'gmu'"),
        ("options = {gmu = {hidden = 3}}", "no model among its `models` named 'gmu'"),
        ('models = ["mine"]\noptions = {mine = {model = "moe", tyed = true}}', "Did you mean 'tied'"),
        ("defaults = {hiden = 3}", "none of its models has an option 'hiden'"),
        ('metric = "f1"', "no metric 'f1'"),
        ('metric = "mse"', "A multilabel task has no metric 'mse'"),
        ('group = "user"', "no column 'user'"),
        ('published = [{model = "single", inputs = "b", mcc = 0.5}]', "must be one of"),
        ("folds = 1", "`folds"),
    ],
)
def test_a_wrong_experiment_is_explained(folder, settings, message):
    with pytest.raises(ReelfuseError, match=message):
        study(folder, f'inputs = ["a"]\n{settings}').build()


def test_trials_and_seeds_that_train_at_once_give_what_they_do_one_by_one(folder, monkeypatch):
    """On two GPUs' worth of workers, with the CPU standing in for both."""

    def scores():
        shutil.rmtree(folder.path / "data", ignore_errors=True)
        study(folder, 'inputs = ["a"]\nmodels = ["single"]\nseeds = 3\nsearch = 2').build()
        [trials] = folder.manifest.searches.values()
        query = "SELECT value FROM metrics WHERE split = 'test' AND metric = 'map_macro' ORDER BY seed"
        return [trial.score for trial in trials] + [value for (value,) in folder.sql(query)]

    alone = scores()
    monkeypatch.setattr(stored, "IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr("pipelines.steps.experiment.torch_devices", lambda: ["cpu", "cpu"])
    assert scores() == pytest.approx(alone, abs=1e-4)
    assert len(set(alone)) >= 4
