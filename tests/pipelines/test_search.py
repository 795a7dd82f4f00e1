"""Nearest neighbours from the command line, Python and the DuckDB shell; and the store's other ways out."""

import json
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageDraw
from torch.utils.data import DataLoader

import fusion
from fusion.datasets import StoreDataset
from pipelines import search
from store import ReelfuseError
from tests.pipelines.test_painting import PROJECT, shop
from tests.projects import BIN, embedding

SIGLIP = "google/siglip2-base-patch16-224"


def cosines(matrix, row):
    unit = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    return unit @ unit[row]


def ids(table):
    return table["id"].to_pylist()


def points(folder, vectors, settings=""):
    np.savez(folder.path / "v.npz", ids=np.arange(len(vectors)), v=vectors)
    folder.rows([{"id": n, "split": "train", "n": n} for n in range(len(vectors))])
    return folder.table(None, embedding("v", None, "import", extra=f'path = "v.npz"\n{settings}'))


def test_similar_gives_the_exact_neighbours_by_one_embedding_several_or_a_fused_vector(films):
    store = films.store
    every = np.array(store.ids("plot_minilm"))
    plots, posters = (cosines(store.matrix(name, every), 0) for name in ("plot_minilm", "poster_resnet"))
    fused = cosines(fusion.trained(store, "genres", "gmu").features(store, list(every)), 0)
    both = sum((one - one.mean()) / one.std() for one in (plots, posters)) / 2
    for by, expected in [(["--by", "plot_minilm"], plots), ([], both), (["--by", "genres"], fused)]:
        found = json.loads(films.cli("similar", every[0], "-k", "5", "--format", "json", *by))
        assert [row["similarity"] for row in found] == pytest.approx(
            np.sort(expected[1:])[::-1][:5], abs=1e-4
        )
        assert expected[list(every).index(found[0]["id"])] == pytest.approx(found[0]["similarity"], abs=1e-4)
    recent = search.similar(films.path, every[0], ["poster_resnet"], k=1000, where="year > 2000 -- a remark")
    assert set(ids(recent)) == {one for (one,) in films.sql("SELECT id FROM movies WHERE year > 2000")} - {
        every[0]
    }
    assert "The " in films.cli("similar", every[0])
    for arguments, message in [
        (["1"], "No embedding of vectors has the id '1'"),
        (["0001", "--by", "plot"], "Choose from: plot_minilm, poster_resnet, genres"),
        (["0001", "--where", "yaer > 1"], "yaer"),
    ]:
        assert message in films.cli("similar", *arguments, ok=False)


def test_search_takes_a_text_or_a_picture_through_the_embeddings_own_encoder(films):
    found = search.search(films.path, "a bank robber's haunted cellar", where="len(genres) = 1", k=3)
    assert {genre for [genre] in found["genres"].to_pylist()} <= {"Crime", "Horror"}
    poster = str(films.path / "posters/0007.jpg")
    for by in ([], ["--by", "genres", "a story"]):
        assert (
            json.loads(films.cli("search", "--image", poster, "--format", "json", *by))[0]["similarity"] > 0.5
        )
    assert ids(search.search(films.path, image=poster, k=1)) == ["0007"]
    assert "'poster_resnet' cannot take a text" in films.cli(
        "search", "rain", "--by", "poster_resnet", ok=False
    )
    assert "Give a text" in films.cli("search", " ", ok=False)


@pytest.mark.full
def test_with_siglip_a_text_finds_pictures_and_a_picture_texts(folder):
    colours = ["red", "green", "blue", "yellow"]
    for colour in colours:
        ImageDraw.Draw(picture := Image.new("RGB", (224, 224), "white")).ellipse((30, 30, 194, 194), colour)
        picture.save(folder.path / f"{colour}.png")
    folder.rows([{"id": one, "split": "train", "x": f"{one}.png", "t": f"a {one} circle"} for one in colours])
    folder.table(
        None, embedding("seen", "x", "image", SIGLIP) + embedding("told", "t", "text", SIGLIP)
    ).build()
    for colour in ("green", "blue"):
        assert ids(search.search(folder.path, f"A big {colour} dot", by=["seen"], k=1)) == [colour]
        assert ids(search.search(folder.path, image=folder.path / f"{colour}.png", by=["told"], k=1)) == [
            colour
        ]
    assert search.search(folder.path, "a red dot").column_names[:4] == ["id", "similarity", "seen", "told"]


def test_the_index_follows_the_table_reports_its_recall_and_never_lets_a_filter_lose_rows(folder):
    vectors = np.random.default_rng(0).normal(size=(3000, 24)).astype(np.float32) * 1e5
    points(folder, vectors).cli("run")
    folder.edit("reelfuse.toml", 'path = "v.npz"', 'path = "v.npz"\nindex = true')
    assert "0 encoded" in (output := folder.cli("run"))
    assert "its index finds" in output
    claimed = folder.manifest.embeddings["v"].approximate.recall
    hits = [
        set(ids(search.similar(folder.path, str(n)))) & set(map(str, np.argsort(-cosines(vectors, n))[1:11]))
        for n in range(20)
    ]
    assert np.mean(list(map(len, hits))) / 10 == pytest.approx(claimed, abs=0.04)
    assert claimed >= 0.98

    nearest = int(np.argsort(-cosines(vectors, 0))[1])
    for kept in ([n for n in range(3000) if n != nearest], range(3000)):
        folder.rows([{"id": n, "split": "train", "n": n} for n in kept]).build()
        folder.cli("gc")
        assert (str(nearest) in ids(search.similar(folder.path, "0"))) == (nearest in kept)
    assert len(list((folder.path / "data/indexes").glob("*/*"))) == 1
    rare = {"where": "n % 500 = 1"}
    assert ids(search.similar(folder.path, "0", **rare)) == ids(
        search.similar(folder.path, "0", exact=True, **rare)
    )
    assert len(search.similar(folder.path, "0", **rare)) == 6


def test_the_macros_work_in_the_stock_shell(folder):
    vectors = np.random.default_rng(0).normal(size=(50, 3))
    points(folder, vectors).build()

    def shell(query):
        command = [BIN / "duckdb", "-readonly", "-json", folder.path / "data/catalog.duckdb", query]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.stderr or [row["id"] for row in json.loads(done.stdout)]

    expected = list(map(str, np.argsort(-cosines(vectors, 7))))
    assert shell("FROM neighbours('v', '7')") == expected[1:11]
    assert shell(f"FROM nearest('v', {vectors[7].tolist()}, k := 2)") == expected[:2]
    assert "v has no vector for the id 77" in shell("FROM neighbours('v', '77')")


def test_the_store_hands_out_arrow_pandas_polars_and_a_torch_dataset(folder):
    shop(folder, 20).edit("items.csv", ",3.png", ",")
    folder.table(
        None,
        PROJECT.partition("painted")[0] + 'words = { dataset = "items", column = "text", '
        'encoder = "word2vec", model = "words.txt" }',
    ).build()
    store = folder.store
    with pytest.raises(ReelfuseError, match="has a column 'text' too"):
        store.arrow("text")
    folder.edit("reelfuse.toml", "\npicture =", "\nseen =")
    folder.build()
    expected = store.matrix("words", map(str, range(20)))
    assert np.array_equal(np.stack(store.pandas("words")["words"]), expected)
    assert np.array_equal(store.polars("words")["words"].to_numpy(), expected)
    assert store.arrow("words", "seen")["seen"].is_null().to_pylist() == [n == 3 for n in range(20)]

    dev = StoreDataset(store, ["words", "text", "seen"], "label", "dev")
    [batch] = DataLoader(dev, 8, collate_fn=dev.collate)
    assert batch["id"] == ["13", "18", "3", "8"]
    assert batch["present"]["seen"].tolist() == [True, True, False, True]
    assert np.array_equal(
        batch["x"]["seen"][[0, 2]], [store.matrix("seen", ["13"])[0], np.zeros((24, 24, 3))]
    )
    assert np.array_equal(batch["x"]["text"], store.matrix("text", batch["id"]))
    assert np.array_equal(batch["x"]["words"], store.matrix("words", batch["id"]))
    assert [dev.labels[column] for column in batch["y"].argmax(1)] == ["tape", "hinge", "hinge", "brush"]


def test_the_flat_cache_gives_the_parts_vectors_follows_edits_and_cannot_be_written_through(
    folder, monkeypatch
):
    monkeypatch.setattr("store.flat.LEAST_BYTES", 0)
    vectors = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    points(folder, vectors).build()
    for kept in (range(50), range(49, 5, -2)):
        folder.rows([{"id": n, "split": "train"} for n in kept]).build()
        folder.store.matrix("v")[:] = 0
        assert np.array_equal(folder.store.matrix("v"), vectors[kept])
        expected = [str(n) for n in np.argsort(-cosines(vectors, 7)) if n in kept][1:11]
        assert ids(search.similar(folder.path, "7")) == expected
        assert [one for one, _ in folder.sql("FROM neighbours('v', '7')")] == expected
        assert len(list((folder.path / "data/.cache/flat").iterdir())) == 2
