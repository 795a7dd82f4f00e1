import shutil

import numpy as np
import pytest
from sklearn.metrics import f1_score

import fusion
from store import ReelfuseError

GMU_TEST = "inputs = 'plot_minilm+poster_resnet' AND split = 'test'"


def column(folder, name):
    return np.reshape(
        folder.sql(f"SELECT {name} FROM predictions WHERE {GMU_TEST} ORDER BY id, label"), (-1, 6)
    )


def test_the_views_have_the_designed_columns_and_each_input_is_tried_alone(films):
    shared = ["experiment", "model", "inputs", "seed", "fold", "split"]
    assert films.store.sql("FROM metrics").columns == [
        *shared,
        "condition",
        "thresholds",
        "label",
        "metric",
        "value",
    ]
    assert films.store.sql("FROM predictions").columns == [
        *shared,
        "id",
        "label",
        "score",
        "predicted",
        "truth",
    ]
    assert films.sql(
        "SELECT DISTINCT model, inputs FROM metrics WHERE model = 'single' OR '+' IN inputs ORDER BY ALL"
    ) == [
        ("gmu", "plot_minilm+poster_resnet"),
        ("single", "plot_minilm"),
        ("single", "poster_resnet"),
    ]


def test_the_metrics_follow_from_the_predictions_and_the_truth_from_the_table(films):
    plain = "condition IS NULL AND thresholds = 'fixed'"
    stored = dict(
        films.sql(f"SELECT coalesce(label, metric), value FROM metrics WHERE {GMU_TEST} AND {plain}")
    )
    truth, predicted = column(films, "truth"), column(films, "score") >= 0.5
    assert np.array_equal(predicted, column(films, "predicted"))
    for average in ("samples", "micro", "macro", "weighted"):
        assert stored[f"f1_{average}"] == pytest.approx(
            f1_score(truth, predicted, average=average, zero_division=0)
        )
    assert stored["Comedy"] == pytest.approx(f1_score(truth[:, 0], predicted[:, 0]))
    wrong = "truth <> list_contains(genres, label)::INT OR p.split <> m.split"
    assert films.sql(f"FROM predictions p JOIN movies m USING (id) WHERE {wrong}") == []


def test_the_stored_model_and_one_fitted_from_python_give_the_stored_predictions(films):
    ids = [one for (one,) in films.sql("SELECT id FROM movies WHERE split = 'test' ORDER BY id")]
    again = fusion.GMU(epochs=3).fit(films.store, "genres", inputs=["plot_minilm", "poster_resnet"])
    for model in (fusion.trained(films.store, "genres", "gmu"), again):
        assert np.allclose(model.predict_proba(films.store, ids), column(films, "score"), atol=1e-5)
    with pytest.raises(ReelfuseError, match="'nobody' has no vector"):
        again.predict(films.store, ["nobody"])


def test_nothing_is_learnt_from_test_rows(films):
    weights = {fit.weights.rpartition("/")[2] for fit in films.manifest.fits.values()}
    test_ids = {one for (one,) in films.sql("SELECT id FROM movies WHERE split = 'test'")}
    lines = (films.path / "movies.csv").read_text().splitlines()
    changed = [
        f"{line[:4]},t,1,1,,Other {line[:4]},,,Unseen" if line[:4] in test_ids else line for line in lines
    ]
    films.write("movies.csv", "\n".join(changed))
    assert films.build()["genres"]["models_trained"] == 4
    assert {fit.weights.rpartition("/")[2] for fit in films.manifest.fits.values()} == weights
    unseen = f"SELECT DISTINCT value FROM metrics WHERE {GMU_TEST} AND label = 'Unseen' AND metric = 'f1'"
    assert films.sql(unseen) == [(0,)]


def test_adding_a_model_trains_only_that_model_and_going_back_trains_none(films):
    films.edit(
        "reelfuse.toml", '["gmu"]\noptions = {', '["gmu", "concat"]\noptions = {concat = {epochs = 1}, '
    )
    before, work = films.manifest.fits, films.build()["genres"]
    trained = work["models_trained"]
    # If it ranks first, it is also tried on one input alone.
    assert (trained, work["models_reused"]) in [(1, 4), (2, 3)]
    assert [fit.model for key, fit in films.manifest.fits.items() if key not in before] == [
        "concat"
    ] * trained
    films.edit("reelfuse.toml", "epochs = 1", "epochs = 2")
    films.build()
    films.edit("reelfuse.toml", "epochs = 2", "epochs = 1")
    assert films.build()["genres"]["models_trained"] == 0


def test_an_experiment_imports_no_encoder_and_runs_after_the_posters_are_deleted(films):
    shutil.rmtree(films.path / "posters")
    films.edit("reelfuse.toml", "epochs = 3", "epochs = 2")
    output, modules = films.imports_of("run", "genres")
    assert "2 models trained" in output
    assert "torch" in modules
    assert not modules & {
        "transformers",
        "sentence_transformers",
        "timm",
        "torchvision",
        "openvino",
        "tokenizers",
    }


def test_an_experiment_refuses_vectors_that_are_older_than_the_table(films):
    films.edit("movies.csv", ",A ", ",One ")
    films.build("movies")
    with pytest.raises(ReelfuseError, match="'plot_minilm', which is not up to date"):
        films.build("genres")
    assert "scores are hidden" in films.cli("sql", "FROM metrics")


def test_a_column_of_amounts_is_a_regression(films):
    films.edit("reelfuse.toml", 'target = "genres"', 'target = "Year"\ntask = "regression"')
    assert "mse, ranked on the dev rows" in films.cli("run")
    [(low, high)] = films.sql("SELECT min(score), max(score) FROM predictions")
    assert 1900 < low < high < 2080


@pytest.mark.full
def test_on_the_real_films_the_gmu_beats_each_input_alone(folder, shared_data):
    folder.cli("init", str(shared_data / "movies" / "movies.csv"))
    folder.edit("reelfuse.toml", "# models", "models")
    folder.cli("run")
    scores = dict(
        folder.sql(
            "SELECT model || ' ' || inputs, value FROM metrics WHERE split = 'dev' AND metric = 'f1_macro' "
            "AND thresholds = 'fixed'"
        )
    )
    assert scores["gmu plot_bert+poster_resnet"] > max(
        scores["single plot_bert"], scores["single poster_resnet"], 0.55
    )
