"""Several targets, the robustness table, and the memorability recipe from video files to its report."""

import tomllib

import numpy as np
import pytest
import tomlkit
from scipy import stats

from pipelines.recipes import recipe
from store import ReelfuseError
from tests.planted import planted, study
from tests.recordings import drifting, record, tone


def clips(folder, rows):
    """Short-term scores follow when the motion comes, and long-term ones the captions' order."""
    chance, table = np.random.default_rng(0), []
    for n in range(rows):
        early, told = chance.random(2) < 0.5
        moving = drifting(6, 0, 3, (64, 64), seed=n)
        frames = [*moving, *[moving[-1]] * 2] if early else [*[moving[0]] * 2, *moving]
        record(folder.path / f"{n}.mp4", frames, sound=tone(chance.uniform(200, 900), 1) if n % 9 else None)
        words = [
            *chance.choice(["a", "the", "runs"], chance.integers(4)),
            *(["dog", "cat"] if told else ["cat", "dog"]),
        ]
        short, long = 0.7 + 0.2 * np.array([early, told]) + chance.normal(0, 0.01, 2)
        table.append(
            {"id": n, "video": f"{n}.mp4", "captions": " ".join(words), "short": short, "long": long}
        )
    folder.write(
        "words.txt",
        "".join(
            f"{w} {' '.join(map(str, chance.normal(size=8)))}\n" for w in ["a", "the", "runs", "dog", "cat"]
        ),
    )
    return folder.rows(table, "videos.csv")


def settings(vggish, **options):
    project = tomllib.loads(recipe("memorability"))
    project["embeddings"]["words"] |= {"model": "words.txt", "lemmas": False}
    project["embeddings"]["sound"] |= {"weights": str(vggish)}
    project["embeddings"]["motion"] |= {"dimensions": 8}
    project["experiments"]["memorability"] |= {"folds": 2, "defaults": {"folds": 2, "units": 8} | options}
    return project


@pytest.mark.full
def test_the_recipe_finds_planted_scores_in_video_files(folder, vggish_weights):
    project = settings(vggish_weights[0], learning_rate=0.02, epochs=6)
    clips(folder, 150).write("reelfuse.toml", tomlkit.dumps(project))
    folder.cli("run")
    query = "SELECT model, inputs, label, split, avg(value) FROM metrics WHERE metric = 'spearman' "
    query += "AND condition IS NULL GROUP BY ALL"
    scores = {tuple(key): value for *key, value in folder.sql(query)}
    for target in ("short", "long"):
        for split in ("held_out", "test"):
            assert scores["memorability", "words+sound+motion", target, split] > 0.6
    assert (
        scores["single", "motion", "short", "test"] > 0.6 > 0.4 > scores["single", "motion", "long", "test"]
    )
    assert scores["single", "words", "long", "test"] > 0.6 > 0.4 > scores["single", "words", "short", "test"]
    folder.cli("report")
    page = (folder.path / "report.html").read_text()
    for heading in (
        "Attention over time",
        "From cross-validation to test",
        "Beside the published figures",
        "-0.041",
    ):
        assert heading in page


@pytest.mark.full
def test_the_recipes_encoders_take_real_clips(folder, vggish_weights, shared_data):
    videos = sorted((shared_data / "media/video").iterdir())
    folder.rows([{"id": one.name, "video": one, "split": "train"} for one in videos], "videos.csv")
    project = settings(vggish_weights[0]) | {"experiments": {}}
    project["embeddings"]["motion"]["dimensions"] = 128
    del project["embeddings"]["words"]
    folder.write("reelfuse.toml", tomlkit.dumps(project))
    folder.build()
    for name in ("sound", "motion"):
        rows = folder.store.matrix(name)
        assert len(rows) >= 4
        assert {steps.shape[1] for steps in rows} == {128}
        assert len({len(steps) for steps in rows}) > 2


def amounts(folder, experiment):
    x, _ = planted(400, 0, inputs=3)
    columns = {"short": x["in0"][:, 0] / 10, "long": [*(x["in1"][:-1, 0] * 50), ""], "kind": ["p", "q"] * 200}
    study(folder, f'inputs = ["a", "b"]\nmetric = "spearman"\n{experiment}', columns=columns)
    folder.edit("reelfuse.toml", 'target = "y"', 'target = ["short", "long"]')
    return folder


def test_several_targets_are_each_scored_in_their_own_units_and_reported_by_fold(folder):
    amounts(folder, 'models = ["logistic"]\nfolds = 3').build()
    where = "model = 'logistic' AND inputs = 'a+b' AND split = 'test'"
    scores = dict(
        folder.sql(
            f"SELECT label, value FROM metrics WHERE {where} AND metric = 'spearman' AND condition IS NULL"
        )
    )
    for target in ("short", "long"):
        ours, truth = np.array(
            folder.sql(f"SELECT score, truth FROM predictions WHERE {where} AND label = '{target}'")
        ).T
        assert len(truth) == 119
        assert np.abs(ours - truth).mean() < 0.1 * truth.std()
        assert scores[target] == pytest.approx(stats.spearmanr(ours, truth).statistic)
    assert scores[None] == pytest.approx((scores["short"] + scores["long"]) / 2)
    folder.cli("report", "--format", "markdown")
    page = (folder.path / "report.md").read_text()
    assert "| model | target | fold 1 | fold 2 | fold 3 | mean | dev | test | gap |" in page
    assert "| long | 119 |" in page
    folder.cli("report")

    folder.edit("reelfuse.toml", '"long"]', '"kind"]')
    with pytest.raises(ReelfuseError, match="Several targets must all be amounts, and 'kind' holds VARCHAR"):
        folder.build()


def test_noise_adds_a_robustness_table_and_leaves_the_clean_models_as_they_were(folder):
    study(folder, 'inputs = ["a", "b"]\nmodels = ["logistic"]\nmetric = "auc_macro"').build()
    clean = folder.sql("FROM comparisons"), {fit.weights for fit in folder.manifest.fits.values()}
    folder.edit("reelfuse.toml", "models =", "noise = [0.1, 3]\noptions.single.noise = []\nmodels =")
    folder.cli("run")
    folder.cli("gc")
    assert (folder.sql("FROM comparisons"), {fit.weights for fit in folder.manifest.fits.values()}) == clean
    query = "SELECT condition, value FROM metrics WHERE inputs = 'a+b' AND metric = 'auc_macro'"
    scores = dict(folder.sql(f"{query} AND split = 'test'"))
    assert scores["tested with noise 0.1"] == pytest.approx(scores[None], abs=0.03)
    assert scores["tested with noise 3"] < scores[None] - 0.15
    assert scores["trained and tested with noise 3"] < scores["trained with noise 3"] != scores[None]
    folder.cli("report", "--format", "markdown")
    table = (folder.path / "report.md").read_text().partition("## With noise")[2].partition("##")[0]
    assert f"| logistic | 3 | {scores[None]:.3f} | {scores['tested with noise 3']:.3f} |" in table
    assert "alone" not in table
