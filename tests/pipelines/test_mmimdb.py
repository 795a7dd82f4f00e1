"""The `mmimdb` recipe, the datasheet, and the layouts that `export` writes."""

import hashlib
import json
import shutil
import tarfile
from collections import Counter

import h5py
import numpy as np
import pytest

from pipelines import project
from pipelines.films import multibench, schema
from pipelines.recipes import recipe
from store import ReelfuseError
from tests.archives import full_size, write_tar
from tests.projects import MINILM, RESNET, Folder
from tests.services import picture

RECORDS = {
    "0000001": {
        "title": "Amélie <b>",
        "year": 2001,
        "runtimes": ["USA:122", "129"],
        "rating": 8.3,
        "plot": ["Short.", "The longest plot.", "Middling."],
        "genres": ["Comedy", "News"],
        "director": [{"name": "J. Jeunet"}],
        "aspect ratio": "2.35 : 1",
    },
    "0000002": {"genres": ["Adult"], "year": "????", "cast": [7, None], "title": "\ud83d", "runtimes": {}},
    "0000003": {"plot": "The longest plot.", "genres": ["Drama", "Comedy"]},
}
FILES = {
    "mmimdb/split.json": {"train": ["0000001"], "dev": ["0000002"], "test": ["0000003"]},
    **{f"mmimdb/dataset/{one}.json": record for one, record in RECORDS.items()},
    **{f"mmimdb/dataset/{one}.jpeg": picture(int(one)) for one in RECORDS},
}


def imported(folder, setting):
    """The recipe as far as its datasheet."""
    (folder.path / "reelfuse.toml").unlink(missing_ok=True)
    folder.cli("init", "--recipe", "mmimdb")
    text = (folder.path / "reelfuse.toml").read_text().partition("[embeddings")[0]
    folder.write("reelfuse.toml", text.replace("# path =", f"{setting}\n#"))
    folder.build()
    return folder.sql("FROM movies")


def exported(folder, name, *options):
    folder.cli("export", name, "-o", str(folder.path / "out"), *options)
    return folder.path / "out"


@pytest.fixture
def published(folder):
    write_tar(folder.path / "mmimdb.tar.gz", FILES.items())
    imported(folder, 'path = "mmimdb.tar.gz"')
    return folder


def test_films_get_the_longest_plot_the_23_genres_and_all_their_metadata(published):
    assert published.store.sql("FROM movies").columns == list(schema.COLUMNS)
    assert published.sql("SELECT id, split, year, runtime, rating, genres, directors, plot FROM movies") == [
        ("0000001", "train", 2001, 122, 8.3, ["Comedy"], ["J. Jeunet"], "The longest plot."),
        ("0000002", "dev", None, None, None, [], [], None),
        ("0000003", "test", None, None, None, ["Drama", "Comedy"], [], "The longest plot."),
    ]
    assert [json.loads(text) for (text,) in published.sql("SELECT metadata FROM movies")] == list(
        RECORDS.values()
    )
    assert published.sql("SELECT metadata ->> 'aspect ratio' FROM movies LIMIT 1") == [("2.35 : 1",)]


def test_a_download_a_folder_and_a_zip_give_the_same_films(published, services):
    expected, archive = published.sql("FROM movies"), (published.path / "mmimdb.tar.gz").read_bytes()
    services.files["/mmimdb.tar.gz"], services.faulty = archive, True
    url = f'url = "{services.address}/mmimdb.tar.gz"'
    with pytest.raises(ReelfuseError, match="does not have the MD5 38e154264b3771f70840c6cb5f170a93"):
        imported(published, url)
    assert imported(published, f'{url}\nmd5 = "{hashlib.md5(archive).hexdigest()}"') == expected
    with tarfile.open(published.path / "mmimdb.tar.gz") as tar:
        tar.extractall(published.path / "copy", filter="data")
    shutil.make_archive(published.path / "copy", "zip", published.path / "copy")
    for path in ("copy", "copy.zip", "copy/mmimdb"):
        assert imported(published, f'path = "{path}"') == expected
    published.write("copy/mmimdb/dataset/0000003.json", "{}")
    assert published.states()["archive"].kind == "stale"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mmimdb/split.json": None}, "no split.json"),
        ({"mmimdb/dataset/0000002.json": None}, "no record, such as dataset/0000002.json"),
        ({"mmimdb/dataset/0000002.json": b"{"}, "0000002.json is not JSON"),
        ({"mmimdb/split.json": {"train": ["1"], "test": ["0000001"]}}, "in two splits"),
        ({"other/dataset/0000001.json": {}}, "twice"),
    ],
)
def test_a_faulty_archive_is_explained(folder, change, message):
    write_tar(folder.path / "a.tgz", [item for item in (FILES | change).items() if item[1] is not None])
    with pytest.raises(ReelfuseError, match=message):
        imported(folder, 'path = "a.tgz"')


@pytest.mark.parametrize("kept", [10, 700, -4])
def test_an_archive_that_is_cut_short_is_refused(published, kept):
    published.write("cut.tgz", (published.path / "mmimdb.tar.gz").read_bytes()[:kept])
    with pytest.raises(ReelfuseError, match="cut short"):
        imported(published, 'path = "cut.tgz"')


def test_an_entry_cannot_write_outside_the_store(folder, tmp_path):
    strays = {"../../dataset/0000009.jpeg": picture(9), f"{tmp_path}/stray.txt": b"x", "../stray.txt": b"x"}
    write_tar(folder.path / "a.tgz", (FILES | strays).items())
    assert len(imported(folder, 'path = "a.tgz"')) == 3
    assert [*tmp_path.rglob("stray*"), *tmp_path.rglob("0000009*")] == []


def test_export_then_import_gives_the_same_dataset_for_both_recipes(fresh, tmp_path):
    fresh.build()
    for place in ("crawled", "published"):
        (tmp_path / place).mkdir()
    write_tar(tmp_path / "published/a.tgz", FILES.items())
    imported(published := Folder(tmp_path / "published"), 'path = "a.tgz"')
    for folder in (fresh, published):
        out = exported(folder, "movies", "--layout", "mmimdb")
        assert imported(Folder(tmp_path / "crawled"), f"path = {json.dumps(str(out))}") == folder.sql(
            "FROM movies"
        )
    assert json.loads((out / "split.json").read_text()) == FILES["mmimdb/split.json"]
    assert (out / "dataset/0000001.jpeg").read_bytes() == picture(1)
    assert "not an empty folder" in published.cli(
        "export", "movies", "--layout", "mmbt", "-o", str(out), ok=False
    )
    assert "MM-IMDb's schema" in published.cli("export", "archive", "--layout", "mmbt", ok=False)


def test_mmbts_lines_have_its_four_keys(published):
    out = exported(published, "movies", "--layout", "mmbt")
    line = json.loads((out / "train.jsonl").read_text())
    assert line == {
        "id": "0000001",
        "text": "The longest plot.",
        "label": ["Comedy"],
        "img": "dataset/0000001.jpeg",
    }
    assert (out / line["img"]).read_bytes() == picture(1)


def test_hugging_face_datasets_loads_the_export_with_pictures_and_label_names(
    published, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    import datasets

    out = shutil.move(exported(published, "movies", "--layout", "huggingface"), tmp_path / "plain")
    loaded = datasets.load_dataset(str(out), cache_dir=str(tmp_path / "cache"))
    assert loaded.num_rows == {"train": 1, "validation": 1, "test": 1}
    assert loaded["test"][0]["poster"].size == (63, 90)
    assert loaded["test"].features["genres"].feature.int2str(loaded["test"][0]["genres"]) == [
        "Drama",
        "Comedy",
    ]


def test_multibenchs_file_is_written_only_for_the_split_sizes_that_it_hard_codes(published, monkeypatch):
    assert "by row number" in published.cli("export", "movies", "--layout", "multibench", ok=False)
    films = published.sql("SELECT id, split, genres FROM movies")
    monkeypatch.setattr(
        multibench, "SIZES", dict.fromkeys(multibench.SIZES) | Counter(s for _, s, _ in films)
    )
    assert "300 values" in published.cli("export", "movies", "--layout", "multibench", ok=False)

    ids, settings = [one for one, *_ in films], (published.path / "reelfuse.toml").read_text()
    vectors = {
        f"v{width}": np.random.default_rng(0).random((len(ids), width), np.float32) for width in (300, 4096)
    }
    np.savez(published.path / "v.npz", ids=ids, **vectors)
    for name in vectors:
        settings += f'[embeddings.{name}]\ndataset = "movies"\nencoder = "import"\n'
        settings += f'path = "v.npz"\nvectors = "{name}"\n'
    published.write("reelfuse.toml", settings)
    published.build()
    with h5py.File(exported(published, "movies", "--layout", "multibench")) as file:
        rows = [ids.index(one.decode()) for one in file["imdb_ids"]]
        names = np.array(json.loads(file["genres"].attrs["target_names"]))
        assert [films[row][1] for row in rows] == list(Counter(multibench.SIZES).elements())
        assert [sorted(names[hot == 1]) for hot in file["genres"]] == [sorted(films[row][2]) for row in rows]
        assert np.array_equal(file["features"], vectors["v300"][rows])
        assert np.array_equal(file["vgg_features"], vectors["v4096"][rows])
        assert file["images"].shape == (len(ids), 3, 256, 160)


def test_the_datasheet_sets_the_figures_beside_the_papers_and_finds_duplicates(published):
    sheet = exported(published, "datasheet").read_text()
    for line in [
        "| films | 3 | 25,959 |",
        "| genres | 2 | 23 |",
        "| genres per film | 1.00 | 2.48 |",
        "| Comedy | 1 | 0 | 1 | 66.7% | 33.5% |",
        "| Drama | 0 | 0 | 0 | 0 | 1 | 0 | 0 | 1 |",
        "| width | 61 | 61 | 61 | 62 | 63 | 63 | 63 |",
        "| plot | 2 | 0000001 in train = 0000003 in test |",
        "| plot | mmimdb | 2 | 2017 | 2017 |",
        "non-commercial research",
    ]:
        assert line in sheet
    assert "successor" not in sheet


def test_a_crawled_datasheet_says_how_it_differs_and_what_each_step_found(fresh):
    fresh.build()
    sheet = exported(fresh, "datasheet").read_text()
    for part in [
        "Do not rank its scores",
        "| movies | 24 | 12 films without a poster |",
        "article 30",
        "CC BY-SA",
    ]:
        assert part in sheet


def test_the_whole_recipe_runs_to_scores(fresh, services):
    (fresh.path / "reelfuse.toml").unlink()
    fresh.cli("init", "--recipe", "mmimdb-fresh")
    recipe = services.settings((fresh.path / "reelfuse.toml").read_text())
    fresh.write(
        "reelfuse.toml",
        recipe.replace("google-bert/bert-base-uncased", MINILM).replace("timm/resnet50.a1_in1k", RESNET),
    )
    assert "poster_resnet: 24 encoded, 0 reused, 0 failed" in fresh.cli("run")
    assert fresh.sql("SELECT count(DISTINCT model) FROM metrics") == [(3,)]


def test_an_unknown_recipe_lists_the_known_ones(folder):
    assert "mmimdb, mmimdb-fresh" in folder.cli("init", "--recipe", "mm-imdb", ok=False)


@pytest.mark.full
def test_an_archive_of_all_25959_films_has_the_published_counts_and_survives_export(
    folder, shared_data, tmp_path
):
    write_tar(folder.path / "mmimdb.tar.gz", full_size(shared_data))
    films = imported(folder, 'path = "mmimdb.tar.gz"')
    assert dict(folder.sql("SELECT split, count(*) FROM movies GROUP BY 1")) == {
        "train": 15_552,
        "dev": 2608,
        "test": 7799,
    }
    assert folder.sql("SELECT count(DISTINCT genre) FROM (SELECT unnest(genres) AS genre FROM movies)") == [
        (23,)
    ]
    out = exported(folder, "movies", "--layout", "mmimdb")
    (tmp_path / "again").mkdir()
    assert imported(Folder(tmp_path / "again"), f"path = {json.dumps(str(out))}") == films


def test_the_recipes_second_experiment_gets_its_columns_and_its_ratings(published):
    published.write(
        "ml/links.csv",
        "movieId,imdbId,tmdbId\n"
        + "".join(f"{n},{one},1\n" for n, (one,) in enumerate(published.sql("SELECT id FROM movies"))),
    )
    published.write("ml/ratings.csv", "userId,movieId,rating,timestamp\n1,0,4,0\n1,1,4,0\n")
    settings = (
        recipe("mmimdb").replace("# path =", "path =").replace('"movielens"', '"movielens"\npath = "ml"')
    )
    published.write("reelfuse.toml", settings)
    published.build("links", "ratings", "enriched", "audience")
    assert published.sql("SELECT id, split FROM enriched ORDER BY id") == published.sql(
        "SELECT id, split FROM movies ORDER BY id"
    )
    assert len(published.store.ids("audience")) == 2
    embeddings = project.load(published.path).embeddings.values()
    used = {column for one in embeddings if one.dataset == "enriched" for column in one.columns}
    assert used < set(published.manifest.datasets["enriched"].columns)
