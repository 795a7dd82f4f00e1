"""Embeddings that are made from an experiment's network, and the recipes that paint text on pictures."""

import tomllib

import numpy as np
import pytest
import tomlkit
from PIL import Image

import fusion
from pipelines.recipes import recipe
from store import ReelfuseError
from store.reader import records

KINDS = ["hinge", "tape", "brush"]
SMALL = "epochs = 4, learning_rate = 0.01, dropout = 0.1, batch_size = 32"
PROJECT = f"""
[embeddings]
text = {{ dataset = "items", column = "text", encoder = "tokens" }}
picture = {{ dataset = "items", column = "picture", encoder = "pixels", size = [24, 24] }}
painted = {{ from = "reading", encoder = "paint", onto = "picture" }}

[experiments.reading]
inputs = ["text"]
target = "label"
models = ["single"]
options.single = {{ model = "text_cnn", hidden = 18, filters = 8, embedding = 16, {SMALL} }}
"""
LOOKING = f"""
[experiments.labels]
inputs = ["painted"]
target = "label"
metric = "accuracy"
models = ["single"]
options.single = {{ model = "cnn", filters = 8, hidden = 16, {SMALL} }}
"""


def shop(folder, rows=400, shuffled=False):
    """The text names the class, and the picture is noise."""
    chance, table = np.random.default_rng(0), []
    for n in range(rows):
        Image.fromarray(chance.integers(0, 256, (24, 24, 3), np.uint8)).save(folder.path / f"{n}.png")
        words = [*chance.choice(["red", "small", "steel", "new", "cheap"], 4), KINDS[n % 3]]
        label = chance.choice(KINDS) if shuffled else KINDS[n % 3]
        split = ["train", "train", "train", "dev", "test"][n % 5]
        table.append(
            {
                "id": n,
                "split": split,
                "text": " ".join(chance.permutation(words)),
                "picture": f"{n}.png",
                "label": label,
            }
        )
    folder.write(
        "words.txt", "".join(f"{w} {' '.join(map(str, chance.random(36)))}\n" for w in [*KINDS, "red", "new"])
    )
    return folder.rows(table)


def accuracy(folder, inputs):
    return folder.sql(
        f"SELECT max(mean) FROM comparisons WHERE experiment = 'labels' AND inputs = '{inputs}'"
    )[0][0]


def test_a_label_that_only_the_text_carries_is_read_from_the_painted_picture(folder):
    shop(folder).table(None, PROJECT + LOOKING.replace('["painted"]', '["painted", "picture"]'))
    output = folder.cli("run")
    assert accuracy(folder, "painted") > 0.9
    assert accuracy(folder, "picture") < 0.5
    assert "Fusion helps" in output
    assert "coverage" not in output

    counts = dict(folder.sql("SELECT split, count(*) FROM painted JOIN items USING (id) GROUP BY 1"))
    assert counts["dev"] == counts["test"] == 80
    assert 90 < counts["train"] < 150
    painted, bare = (folder.store.matrix(name, ["4"])[0] for name in ("painted", "picture"))
    assert np.array_equal(painted[4:], bare[4:])
    assert np.array_equal(painted[:4], painted[:1, ::4].repeat(4, 0).repeat(4, 1))

    folder.cli("report")
    page = (folder.path / "report.html").read_text()
    assert page.count("data:image/png") == 6
    folder.cli("gc")
    assert folder.build()["painted"]["rows_encoded"] == 0


def test_the_paint_of_a_row_never_depends_on_its_own_label_unless_that_is_asked_for(folder):
    def painted(slice):
        folder.table(None, PROJECT.replace('"paint",', f'"paint", slice = {slice},')).build()
        return dict(zip(folder.store.ids("painted"), folder.store.matrix("painted"), strict=True))

    shop(folder, 150)
    before, whole = painted(0.5), painted(1)
    assert len(whole) == 150
    rows = records(folder.store.sql("FROM items"))
    folder.rows(
        [row | ({"label": "tape"} if row["id"] in before and row["split"] != "dev" else {}) for row in rows]
    )
    assert all(np.array_equal(picture, before[one]) for one, picture in painted(0.5).items())
    assert not all(np.array_equal(picture, whole[one]) for one, picture in painted(1).items())


def test_under_folds_the_network_is_trained_again_without_the_held_out_rows(folder):
    """On shuffled targets, vectors from a network that has learnt the train rows by heart give those away."""
    shop(folder, 300, shuffled=True).table(None).build()
    rows = records(folder.store.sql("FROM items"))
    chance = np.random.default_rng(0)
    # Dev rows repeat train rows, so that training goes on until it has them by heart.
    vectors = chance.normal(size=(300, 200))
    for n in range(3, 300, 5):
        vectors[n], rows[n]["label"] = vectors[n - 1], rows[n - 1]["label"]
    np.savez(folder.path / "v.npz", ids=np.arange(300), v=vectors)
    folder.rows(rows).table(
        None,
        f"""
        [embeddings]
        v = {{ dataset = "items", encoder = "import", path = "v.npz" }}
        learnt = {{ from = "reading" }}
        [experiments.reading]
        inputs = ["v"]
        target = "label"
        models = ["single"]
        defaults = {{ hidden = 32, input_dropout = 0, {SMALL} }}
        [experiments.labels]
        inputs = ["learnt"]
        target = "label"
        models = ["logistic"]
        folds = 2
        defaults = {{ hidden = 8, epochs = 1 }}
        """,
    ).build()
    scores = "SELECT split, avg(value) FROM metrics WHERE model = 'logistic' AND metric = 'accuracy' "
    scores += "AND {} GROUP BY 1"
    assert dict(folder.sql(scores.format("fold IS NULL")))["dev"] > 0.95
    assert dict(folder.sql(scores.format("fold NOT NULL")))["held_out"] < 0.45
    ids = folder.store.ids("learnt")
    assert np.allclose(
        folder.store.matrix("learnt"),
        fusion.trained(folder.store, "reading").features(folder.store, ids),
        atol=1e-5,
    )
    folder.cli("report", "--format", "markdown")
    assert "has learnt the train rows" in (folder.path / "report.md").read_text()


def test_without_dev_rows_a_second_experiment_has_the_first_ones_stand_ins_or_is_refused(folder):
    shop(folder, 200).table(None).build()
    rows = records(folder.store.sql("FROM items"))
    folder.rows(
        [
            row | {"split": "train", "kind": "pq"[n % 2], "text": row["text"] * (n % 7 > 0)}
            for n, row in enumerate(rows)
        ]
    )
    folder.table(None, PROJECT + LOOKING).build()
    query = "SELECT DISTINCT id FROM predictions WHERE split = 'dev' AND experiment = '{}'"
    first, second = (set(folder.sql(query.format(name))) for name in ("reading", "labels"))
    assert first == {(one,) for (one,) in second if int(one) % 7}
    with pytest.raises(ReelfuseError, match="needs dev rows of its own"):
        folder.table(None, PROJECT + LOOKING.replace('"label"', '"kind"')).build()


def test_words_are_painted_in_order_from_their_own_values_and_a_row_may_lack_either_side(folder):
    shop(folder, 1)
    texts = ["hinge tape hinge", "tape " * 500, "", "brush"]
    folder.rows(
        [
            {"id": n, "split": "train", "text": text, "picture": "0.png" * (n < 3)}
            for n, text in enumerate(texts)
        ]
    )
    folder.table(
        None,
        PROJECT.partition("painted")[0]
        + 'words = { dataset = "items", column = "text", encoder = "word2vec", '
        + 'model = "words.txt", sequence = true }\n'
        + 'painted = { from = "words", encoder = "paint", onto = "picture", superpixel = 3 }',
    ).build()
    (short, long, bare, grey), [picture] = (
        folder.store.matrix("painted", list("0123")),
        folder.store.matrix("picture", ["0"]),
    )
    assert np.array_equal(short[:6, :6], short[:6, 16:22])
    assert np.array_equal(short[:6, 8:14], long[:6, :6])
    assert not np.array_equal(short[:6, :6], long[:6, :6])
    assert np.array_equal(short[:, 6:8], picture[:, 6:8])
    assert np.array_equal(long[6:], picture[6:])
    assert np.array_equal(bare, picture)
    assert (grey[6:] == 128).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('onto = "picture"', 'onto = "text"', "`onto` must be made by encoder `pixels`"),
        ('onto = "picture"', 'onto = "picture", superpixel = 12', "18 values do not fit on 24×24 pixels"),
        ('onto = "picture"', 'onto = "picture", model = "gmu"', "Name one model of 'reading'"),
        ('from = "reading"', 'from = "text"', "'text' holds tokens. Paint `from` a network"),
        ('from = "reading"', 'from = "text", slice = 0.3', "`slice` is for painting `from` an experiment"),
        (
            'encoder = "paint", onto = "picture"',
            'encoder = "pca"',
            "are the encoders that are made `from` an",
        ),
        ('inputs = ["text"]', 'inputs = ["painted"]', "read each other"),
        (
            'model = "text_cnn", hidden = 18, filters = 8, embedding = 16',
            'model = "cnn"',
            "reads pixels, and none of text",
        ),
    ],
)
def test_a_mistake_is_named(folder, old, new, message):
    with pytest.raises(ReelfuseError, match=message):
        shop(folder, 30).table(None, PROJECT.replace(old, new)).build()


@pytest.mark.parametrize("name", ["text-in-image", pytest.param("neutrosophic", marks=pytest.mark.full)])
def test_a_recipe_runs_from_a_plain_table_to_its_report(folder, name):
    text = recipe(name)
    smaller = {
        "[227, 227]": "[48, 48]",
        "scale = 1": "scale = 0.05",
        "4096": "16",
        "superpixel = 7": "superpixel = 1",
    }
    for old, new in (smaller | {"fse/word2vec-google-news-300": "words.txt"}).items():
        text = text.replace(old, new)
    project = tomllib.loads(text)
    for experiment in project["experiments"].values():
        experiment["defaults"] = experiment.get("defaults", {}) | {"epochs": 1}
    shop(folder, 100).write("reelfuse.toml", tomlkit.dumps(project))
    folder.cli("run")
    folder.cli("report", "labels")
    page = (folder.path / "report.html").read_text()
    assert "Painted pictures" in page
    assert ("With noise" in page) == (name == "neutrosophic")
