"""Graphs, tabular values, pixels and imported vectors."""

import csv
from collections import defaultdict

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pycleora
import pytest
from PIL import Image, ImageOps
from sklearn.preprocessing import StandardScaler

from pipelines.encoders.cleora import Cleora
from store import ReelfuseError
from tests.projects import embedding
from tests.recordings import texture


def by_pycleora(groups, iterations):
    graph = pycleora.SparseMatrix.from_iterator(
        (" ".join(group) for group in groups if len(group) > 1), "complex::reflexive::item", 10**6
    )
    start = Cleora(dimensions=32).start(graph.entity_ids)
    vectors = pycleora.embed(graph, 32, iterations, initial_embeddings=start, whiten=False)
    return dict(zip(graph.entity_ids, vectors, strict=True))


def assert_equal_by_id(ours, theirs):
    assert ours.keys() == theirs.keys()
    assert np.allclose(list(ours.values()), [theirs[one] for one in ours], atol=2e-4)


def test_cleora_over_real_ratings_agrees_with_pycleora(folder, shared_data):
    with (shared_data / "movielens/ml-latest-small/ratings.csv").open() as file:
        ratings = [row for row in csv.DictReader(file) if int(row["userId"]) <= 120]
    groups = defaultdict(list)
    for row in ratings:
        groups[row["userId"]].append(row["movieId"])
    folder.rows([{"user": r["userId"], "film": float(r["movieId"])} for r in ratings], "r.csv")
    # The ratings hold whole numbers, and the items the same with leading zeros.
    films = {row["movieId"] for row in ratings} | {"999999"}
    folder.rows([{"id": f"{int(one):07}"} for one in films])
    settings = 'over = "ratings"\nitem = "film"\nby = "user"\ndimensions = 32\niterations = 3'
    ours = folder.encoded(
        "cleora",
        None,
        f'{settings}\n[datasets.ratings]\nsource = "interactions"\npath = "r.csv"',
        column=None,
    )
    assert_equal_by_id({one.lstrip("0"): row for one, row in ours.items()}, by_pycleora(groups.values(), 3))
    folder.edit("r.csv", "\n1,1.0", "\n2,1.0")
    folder.build("ratings")
    assert folder.states()["vec"].why == "ratings.user changed"


def test_cleora_over_list_columns_links_items_that_share_a_name_in_any_of_them(folder):
    credits = [("Ann|Bo", "Cy"), ("bo", "Di"), ("Cy|Only", "Di"), ("Alone", ""), ("Ann|Bo", "Cy")]
    folder.rows([{"id": n, "cast": cast, "director": director} for n, (cast, director) in enumerate(credits)])
    settings = {"extra": "dimensions = 32\niterations = 2", "column": ["cast", "director"]}
    with pytest.raises(ReelfuseError, match="Name it in its dataset's `lists`"):
        folder.encoded("cleora", **settings)
    ours = folder.encoded("cleora", **settings, dataset='lists = ["cast"]')
    assert_equal_by_id(ours, by_pycleora([["0", "4"], ["0", "1", "4"], ["0", "2", "4"], ["1", "2"]], 2))


TABLE = """id,split,votes,day,country,tags,zip,colour
1,train,10,2000-01-01,US,a|b,10,true
2,train,30,2002-07-02,us,a,10,false
3,train,,2004-01-01,FR,b|c,20,true
4,test,1000,,NZ,,20,
5,test,,,,,,
"""


def test_tabular_scales_and_names_by_the_train_rows(folder):
    folder.write("items.csv", TABLE)
    columns = ["votes", "day", "country", "tags", "zip", "colour"]
    rows = folder.encoded("tabular", None, 'categories = ["zip"]', columns, 'lists = ["tags"]')
    assert list(rows) == ["1", "2", "3", "4"]
    ours = dict(zip(folder.store.features("vec"), np.array(list(rows.values())).T.tolist(), strict=True))
    assert ours["votes"] == [-1, 1, 0, *StandardScaler().fit([[10], [30]]).transform([[1000]])[0]]
    assert ours["votes (missing)"] == [0, 0, 1, 0]
    assert ours["day"][0] < ours["day"][1] < ours["day"][2]
    assert ours["day (cosine of the season)"][1] < 0 < ours["day (cosine of the season)"][0]
    assert ours["country = us"] == ours["zip = 10"] == ours["tags = a"] == [1, 1, 0, 0]
    assert ours["country = (other)"] == [0, 0, 1, 1]
    assert ours["day"][3] == ours["colour"][3] == ours["tags = a"][3] == 0


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"${n // 2},000" for n in range(300)], "looks like amounts"),
        (["1990", "1990", "2000", "2000", "2010", "unknown"], "looks like amounts"),
        (["one text", "another"], "free text"),
        (["Action, Drama", "Drama, War", "War"], "holds lists"),
    ],
)
def test_tabular_refuses_text_that_is_no_category(folder, values, message):
    with pytest.raises(ReelfuseError, match=message):
        folder.column(values).encoded("tabular")


def test_dates_in_json_are_dates_and_a_place_with_a_comma_is_a_category(folder):
    rows = [
        f'{{"id": {n}, "split": "train", "day": "200{n}-01-01", "place": "Portland, OR"}}' for n in range(3)
    ]
    folder.table("\n".join(rows), embedding("vec", ["day", "place"], "tabular"), "items.jsonl").build()
    assert {"day", "place = portland, or"} < set(folder.store.features("vec"))


def test_a_sketch_halves_the_train_rows_and_a_user_is_the_normalized_sum_of_theirs(folder):
    vectors = np.random.default_rng(0).normal(5, 1, (60, 6))
    np.savez(folder.path / "v.npz", ids=np.arange(60), vectors=vectors)
    folder.rows([{"id": n, "code": 100 + n, "split": "train" if n < 40 else "test"} for n in range(60)])
    folder.write("users.csv", "id\nann\nbo\ncy\n")
    folder.write("seen.csv", "user_id,movie_id\nann,100\nann,101\nann,101\nann,159\nbo,102\ncy,999\n")
    over = 'dataset = "users"\nover = "seen"\nkey = "code"'
    folder.encoded(
        "import",
        column=None,
        extra=f"""path = "v.npz"
        [embeddings]
        cells = {{from = "vec", encoder = "sketch", depth = 5, width = 8}}
        bits = {{from = "vec", encoder = "sketch", depth = 5, width = 8, binary = true}}
        [embeddings.summed]\nfrom = "cells"\n{over}
        [embeddings.averaged]\nfrom = "vec"\nencoder = "mean"\n{over}
        [datasets]
        users = {{path = "users.csv"}}
        seen = {{source = "interactions", path = "seen.csv"}}""",
    )
    bits, cells = folder.store.matrix("bits"), folder.store.matrix("cells").toarray().reshape(60, 5, 8)
    assert (bits[:40].sum(0) == 20).all()
    assert (cells.sum(2) == 1).all()
    assert np.array_equal(cells.argmax(2), bits.reshape(60, 5, 3) @ [1, 2, 4])
    assert folder.store.ids("summed") == ["ann", "bo"]
    total = cells[[0, 1, 59]].sum(0)
    assert np.allclose(
        folder.store.matrix("summed").toarray()[0],
        (total / np.linalg.norm(total, axis=1, keepdims=True)).ravel(),
    )
    assert np.allclose(folder.store.matrix("averaged"), [vectors[[0, 1, 59]].mean(0), vectors[2]])


def test_an_input_that_holds_the_target_is_refused_through_any_chain(folder):
    chain = '[embeddings.small]\nfrom = "vec"\nencoder = "pca"\n'
    chain += '[experiments.e]\ninputs = ["small"]\ntarget = "Votes"'
    folder.table(TABLE, embedding("vec", ["day", "votes"], "tabular") + chain)
    assert "is made from its target" in folder.cli("status", ok=False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('encoder = "pca"\ndataset = "items"\ncolumn = "x"', "needs `from`"),
        ('encoder = "pca"\nfrom = "vec"', "read each other"),
        ('encoder = "pca"\nfrom = "other"', "no embedding 'other'"),
        ('encoder = "flow"\ndataset = "items"\ncolumn = ["a", "b"]', "takes one column"),
        ('encoder = "flow"\ndataset = "items"\ncolumn = "a"\nweights = "w.pth"', "DIS has no weights"),
        ('encoder = "cleora"\ndataset = "items"', "needs `column`"),
        ('encoder = "cleora"\ndataset = "items"\nover = "ratings"', "no dataset 'ratings'"),
    ],
)
def test_a_wrong_embedding_is_explained(folder, settings, message):
    assert message in folder.table(TABLE, f"[embeddings.vec]\n{settings}").cli("status", ok=False)


def test_pixels_are_the_centre_or_the_whole_of_the_picture(folder):
    picture = Image.fromarray(texture()[:320, :400])
    picture.save(folder.path / "a.png")
    folder.column(["a.png"])
    assert np.abs(folder.encoded("pixels")["0"].astype(int) - ImageOps.fit(picture, (160, 256))).mean() < 3
    assert (
        folder.encoded("pixels", extra='size = [32, 24]\nfit = "squeeze"')["0"] == picture.resize((32, 24))
    ).all()


IDS, VECTORS = ["0000003", "0114709", "0000001"], np.arange(1.0, 13).reshape(3, 4)


def npy_with_lines(path):
    np.save(path / "v.npy", VECTORS)
    (path / "ids.txt").write_text("\ufeff" + "\r\n".join(IDS) + "\r\n\r\n", "utf-8")
    return 'path = "v.npy"\nids = "ids.txt"'


def npy_with_numbers(path):
    np.save(path / "v.npy", VECTORS.astype(np.float16))
    np.save(path / "ids.npy", np.array(IDS).astype(float))
    return 'path = "v.npy"\nids = "ids.npy"'


def parquet(path):
    table = {"title": list("abcd"), "ID": [*IDS, "0000002"], "embedding": [*VECTORS.tolist(), None]}
    pq.write_table(pa.table(table), path / "v.parquet")
    return 'path = "v.parquet"'


def mmimdb_hdf5(path):
    with h5py.File(path / "v.hdf5", "w") as file:
        file.update(imdb_ids=np.array(IDS, "S7"), features=-VECTORS, vgg_features=VECTORS)
        file.create_dataset("sequences", (3,), h5py.vlen_dtype(np.int32))
    return 'path = "v.hdf5"\nvectors = "vgg_features"'


@pytest.mark.parametrize("write", [npy_with_lines, npy_with_numbers, parquet, mmimdb_hdf5])
def test_imported_vectors_are_matched_by_id_not_by_position(folder, write):
    folder.rows([{"id": one} for one in ["0000001", "0000002", "0114709"]])
    ours = folder.encoded("import", extra=write(folder.path), column=None)
    assert {one: row.tolist() for one, row in ours.items()} == {
        "0000001": [9, 10, 11, 12],
        "0114709": [5, 6, 7, 8],
    }
    assert not folder.failures


def test_an_exported_sequence_imports_and_a_changed_file_is_noticed(folder):
    np.savez(folder.path / "v.npz", names=np.array(IDS), steps=VECTORS.reshape(3, 2, 2))
    folder.column(IDS).encoded("import", extra='path = "v.npz"')
    folder.cli("export", "vec", "-o", str(folder.path / "out.parquet"))
    np.savez(folder.path / "v.npz", names=np.array(IDS), steps=VECTORS * [[1], [0], [1]])
    assert folder.states()["vec"].why == "v.npz changed"
    folder.build()
    assert list(folder.failures) == ["1"]
    again = folder.encoded("import", extra='path = "out.parquet"', column=None)
    assert np.array_equal(list(again.values()), VECTORS.reshape(3, 2, 2))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"ids": IDS[:2], "a": VECTORS}, "there are 2 ids"),
        ({"ids": ["x", "x", "y"], "a": VECTORS}, "'x' has more than one"),
        ({"ids": IDS, "a": VECTORS, "b": VECTORS}, "set `vectors`.*a, b"),
        ({"ids": ["tt1", "tt2", "tt3"], "a": VECTORS}, "has other ids, such as 'tt1'"),
        ({"ids": np.array(IDS, object), "a": VECTORS}, "allow_pickle"),
    ],
)
def test_a_file_that_cannot_be_matched_is_explained(folder, arrays, message):
    np.savez(folder.path / "v.npz", **arrays)
    with pytest.raises(ReelfuseError, match=message):
        folder.column(IDS).encoded("import", extra='path = "v.npz"')
