"""New rows through a trained model's own encoders, in its project and from an exported folder."""

import csv
import io
import json
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import fusion
from fusion import onnx
from fusion.models.neural import Neural
from pipelines import prediction
from store import ReelfuseError
from store.reader import records
from tests.pipelines.test_painting import LOOKING, PROJECT, shop
from tests.planted import SMALL, planted, study
from tests.projects import Folder


def stored(folder, experiment, model, inputs):
    query = "SELECT id, label, score, predicted FROM predictions WHERE split = 'test' AND experiment = ? "
    rows = folder.store.sql(f"{query} AND model = ? AND inputs = ?", [experiment, model, inputs]).fetchall()
    assert rows
    return rows


def assert_as_stored(table, rows, tolerance):
    by_id = {row["id"]: row for row in table.to_pylist()}
    assert max(abs(by_id[one][f"p_{label}"] - score) for one, label, score, _ in rows) < tolerance


def elsewhere(folder, pipeline, tmp_path):
    """Exported, moved, and with the store gone."""
    pipeline.save(folder.path / "model")
    shutil.move(folder.path / "model", moved := tmp_path / "it's [moved]")
    shutil.rmtree(folder.path / "data")
    return prediction.load(moved)


def test_predictions_equal_the_stored_ones_in_the_project_and_from_a_folder_without_it(films, tmp_path):
    rows, table = stored(films, "genres", "gmu", "plot_minilm+poster_resnet"), films.path / "movies.csv"
    films.cli("export", "genres", "--model", "gmu", "-o", str(exported := tmp_path / "exported"))
    assert sorted(path.name for path in exported.iterdir()) == [
        "encoders.json",
        "model.json",
        "model.onnx",
        "model.safetensors",
    ]
    found = prediction.load(films.path, "genres", "gmu").predict(table)
    assert_as_stored(found, rows, 1e-6)
    said = {(row["id"], label) for row in found.to_pylist() for label in row["predicted"]}
    assert all(((one, label) in said) == predicted for one, label, _, predicted in rows)
    shutil.rmtree(films.path / "data")
    assert_as_stored(prediction.load(exported).predict(table), rows, 0.02)


def test_one_item_may_lack_a_modality_and_a_bad_row_says_why(films, monkeypatch):
    monkeypatch.chdir(films.path)
    ask = ("predict", "genres", "--model", "gmu")
    [both] = json.loads(
        films.cli(*ask, "--format", "json", "--Plot=A ghost.", "--poster", "posters/0001.jpg")
    )
    [alone] = json.loads(films.cli(*ask, "--plot", "A ghost.", "--format", "json"))
    assert 0 < both["share_poster_resnet"] == pytest.approx(1 - both["share_plot_minilm"])
    assert (alone["share_plot_minilm"], alone["share_poster_resnet"]) == (1, 0)
    assert alone["p_Horror"] != both["p_Horror"]
    assert "plot_minilm 100%" in films.cli(*ask, "--plot", "A ghost.")

    films.write(
        "new/films.csv",
        "My films\n\nPLOT;Poster;id\nA ghost.;../posters/0001.jpg;007\nA ghost.;no.jpg;007\n;;x\n",
    )
    assert "2 of 3 rows lack an input" in films.cli(*ask, "new/films.csv", "--output", "out.csv")
    first, second, third = csv.DictReader(io.StringIO((films.path / "out.csv").read_text()))
    assert (first["id"], float(first["p_Horror"])) == ("007", pytest.approx(both["p_Horror"], abs=1e-5))
    assert float(second["p_Horror"]) == pytest.approx(alone["p_Horror"], abs=1e-5)
    assert second["problem"] == "poster_resnet: no such file: no.jpg"
    assert (third["predicted"], third["problem"]) == ("", prediction.NO_INPUT)

    films.write("other.csv", "id,story\n1,A ghost.\n")
    for arguments, message in [
        (["--plto", "A ghost."], "reads no 'plto'. Did you mean 'plot'?"),
        (["--poster", "no.jpg"], "poster_resnet: No row could be encoded: no such file"),
        (["--plot", " "], "No row has any of the model's inputs"),
        (["--plot"], "'--plot' is neither"),
        ([], "Give a table, or some of: plot, poster"),
        (["other.csv"], "In other.csv: It has none of the columns that the model reads: plot, poster"),
        (["other.csv", "--output", "other.csv"], "names the table itself"),
    ]:
        assert message in films.cli(*ask, *arguments, ok=False)
    films.edit("reelfuse.toml", 'target = "genres"', 'target = "cast"')
    assert "settings of 'genres' have changed" in films.cli(*ask, "--plot", "A ghost.", ok=False)
    films.edit("reelfuse.toml", 'target = "cast"', 'target = "genres"')
    films.edit("reelfuse.toml", 'encoder = "text"', 'encoder = "text"\npooling = "cls"')
    assert "settings of 'plot_minilm' have changed" in films.cli(*ask, "--plot", "A ghost.", ok=False)


def test_fitted_encoders_a_graph_and_a_file_of_word_vectors_travel_with_the_model(folder, tmp_path):
    shop(folder, 100).table(None).build()
    rows = records(folder.store.sql("FROM items"))
    extra = [
        {"year": 1990 + n % 3, "tags": f"t{n % 3}|u{n % 4}", "day": f"2020-0{1 + n % 9}-01"}
        for n in range(100)
    ]
    rows = [row | more for row, more in zip(rows, extra, strict=True)]
    folder.rows(rows).table(
        None,
        """
        lists = ["tags"]
        [embeddings]
        grams = { dataset = "items", column = "text", encoder = "ngrams" }
        few = { from = "grams", encoder = "pca", dimensions = 4 }
        words = { dataset = "items", column = ["text", "year"], encoder = "word2vec", model = "words.txt" }
        facts = { dataset = "items", column = ["year", "tags", "day"], encoder = "tabular" }
        graph = { dataset = "items", column = "tags", encoder = "cleora", dimensions = 8 }
        [experiments.e]
        inputs = ["few", "words", "facts", "graph"]
        target = "label"
        models = ["kernel"]
        defaults = { epochs = 1 }
        """,
    ).build()
    expected, pipeline = (
        stored(folder, "e", "kernel", "few+words+facts+graph"),
        prediction.load(folder.path, "e", "kernel"),
    )
    folder.edit("words.txt", "hinge 0", "hinge 1")
    with pytest.raises(ReelfuseError, match=r"words: Its encoder is not the one .* revision differs"):
        pipeline.predict(rows)
    folder.edit("words.txt", "hinge 1", "hinge 0")
    pipeline = elsewhere(folder, pipeline, tmp_path)
    (folder.path / "words.txt").unlink()
    for table in (
        folder.path / "items.csv",
        rows,
        pd.read_csv(folder.path / "items.csv").astype({"year": float}),
    ):
        assert_as_stored(pipeline.predict(table), expected, 1e-5)
    [new] = pipeline.predict({"tags": "t1|never seen", "year": "1991.5"}).to_pylist()
    assert (new["share_facts"] > 0, new["share_graph"], new["problem"]) == (
        True,
        0,
        "words: no word is in the model's vocabulary",
    )
    with pytest.raises(ReelfuseError, match="Row 1 has 'soon' as its year, where the model had BIGINT"):
        pipeline.predict({"year": "soon"})


def test_a_few_new_cells_mean_what_they_would_have_in_the_dataset(folder):
    names = ["Doe, Jane|Roe, Ann", "Poe, Al"]
    rows = [
        {"sku": n, "id": n % 3, "by": names[n % 2], "price": 1000 + n, "note": "ok", "y": "ab"[n % 2]}
        for n in range(60)
    ]
    folder.rows(rows).table(
        None,
        """id = "sku"
        lists = "by"
        [embeddings]
        facts = { dataset = "items", column = ["by", "price", "source_id", "note"], encoder = "tabular" }
        [experiments.e]
        inputs = "facts"
        target = "y"
        models = "single"
        options.single.model = "logistic"
        """,
    ).build()
    pipeline = prediction.load(folder.path, "e")

    def chance(**item):
        return pipeline.predict((item,))["p_a"][0].as_py()

    assert chance(by="Poe, Al") == chance(by=["Poe, Al"], price="NA", note=float("nan")) < 0.2
    assert chance(price="1020,5") == chance(price=1020.5) != chance(price=1020)
    assert_as_stored(pipeline.predict(rows), stored(folder, "e", "single", "facts"), 1e-6)
    with pytest.raises(ReelfuseError, match=r"has '2\.330' as its price"):
        pipeline.predict(folder.write("new.csv", "price\n2.330\n"))


def test_an_item_is_painted_by_the_same_network_before_it_is_read(folder, tmp_path):
    shop(folder, 100).table(None, PROJECT + LOOKING).build()
    expected = stored(folder, "labels", "single", "painted")
    pipeline = elsewhere(folder, prediction.load(folder.path, "labels"), tmp_path)
    assert_as_stored(pipeline.predict(folder.path / "items.csv"), expected, 1e-3)
    assert pipeline.predict({"text": "a steel hinge"})["problem"].null_count == 1


def test_an_imported_vector_is_found_by_its_id_and_never_by_a_rows_number(folder, tmp_path):
    study(folder, 'inputs = ["a"]\nmodels = ["logistic"]').build()
    expected = stored(folder, "e", "logistic", "a")
    pipeline = elsewhere(folder, prediction.load(folder.path, "e", "logistic"), tmp_path)
    found = pipeline.predict([{"id": n} for n in range(401)])
    assert_as_stored(found, expected, 1e-6)
    assert found["problem"][400].as_py() == prediction.NO_INPUT
    with pytest.raises(ReelfuseError, match="none of the columns"):
        pipeline.predict([{"name": "x"}])
    assert "holds one exported model" in Folder(tmp_path).cli(
        "predict", str(pipeline.chain.root), "--model", "a", ok=False
    )


NETWORKS = [
    name
    for name, kind in fusion.MODELS.items()
    if issubclass(kind, Neural) and not kind.reads and "sketch" not in name
]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name != "gmu")) for name in NETWORKS]
)
def test_the_onnx_file_gives_the_models_own_outputs_for_any_number_of_rows(name, tmp_path):
    x, y = planted(100, 0)
    target = {"gmu": y, "moe": y[:, 0] > 0}.get(name, 50 + x["in0"][:, 0])
    model = fusion.MODELS[name](**SMALL | {"epochs": 1}).fit(x, target)
    assert onnx.export(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    x["in1"][::2] = np.nan
    for rows in (1, 100):
        given = {f"{key}_vectors": matrix[:rows] for key, matrix in x.items()}
        [outputs] = session.run(
            None, given | {"present": np.isfinite(np.stack([one[:, 0] for one in given.values()], 1))}
        )
        assert np.allclose(outputs, model.predict_proba(x)[:rows], atol=1e-4)
