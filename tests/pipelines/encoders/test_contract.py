"""What holds for every encoder in the registry."""

import random
import shutil
from importlib.util import find_spec
from itertools import islice

import numpy as np
import pytest

from pipelines.demo import films, trailers
from pipelines.encoders import ENCODERS
from pipelines.encoders.words import words_of
from pipelines.runtime import extraction
from pipelines.steps import encoding
from tests.projects import MINILM, RESNET, embedding

ROWS, TRAIN = 9, 7
CASES = {
    "text": ("plot", MINILM, ""),
    "word2vec": ("plot", "words.txt", "sequence = true"),
    "ngrams": ("plot", None, ""),
    "doc2vec": ("plot", None, "dimensions = 8"),
    "tokens": ("plot", None, ""),
    "image": ("trailer", RESNET, ""),
    "pixels": ("poster", None, "size = [16, 24]"),
    "flow": ("trailer", None, "dimensions = 4\nsequence = true"),
    "vggish": ("trailer", None, "weights = '{vggish}'"),
    "audio": ("trailer", "openai/whisper-tiny", ""),
    "tfhub": ("poster", "saved", 'input = "image"'),
    "cleora": ("cast", None, "dimensions = 8"),
    "tabular": (["year", "cast"], None, ""),
    "import": (None, None, 'path = "own.npz"'),
}
DERIVED = {
    "pca": "dimensions = 2",
    "paint": 'onto = "canvas"\n[embeddings.canvas]\ndataset = "items"\ncolumn = "poster"\nencoder = "pixels"',
    "fused": "",
    "sketch": "depth = 16\nwidth = 4",
    **dict.fromkeys(["sum", "mean"], 'dataset = "items"\nover = "items"\nitem = "id"\nby = "id"'),
}
YEARS = '\n[experiments.years]\ninputs = "first"\ntarget = "year"\ntask = "regression"\nmodels = "single"'
# These see the rows of every split, and start again when any of them changes.
GRAPHS = ("cleora", "sum", "mean")


def table(folder, rows):
    chance, table = random.Random(0), []
    for n in range(rows):
        genres = chance.sample(list(films.GENRES), 2)
        films.poster(chance, "Title", genres).save(folder.path / f"{n}.jpg")
        trailers.write(folder.path / f"{n}.mp4", chance, genres)
        table.append(
            {
                "id": n,
                "split": "train" if n < TRAIN else "test",
                "plot": films.plot(chance, genres),
                "year": 1990 + n,
                "cast": f"star {n // 2}|star {(n + 1) // 2}",
                "poster": f"{n}.jpg",
                "trailer": f"{n}.mp4",
            }
        )
    return table


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.extras] * (name == "tfhub")) for name in ENCODERS]
)
def case(request, folder):
    name, rows = request.param, table(folder, ROWS)
    chance = np.random.default_rng(0)
    words = {word for row in rows for word in words_of(row["plot"])}
    folder.write(
        "words.txt", "".join(f"{word} {' '.join(map(str, chance.random(8)))}\n" for word in sorted(words))
    )
    np.savez(folder.path / "own.npz", ids=np.arange(ROWS), vectors=chance.random((ROWS, 3)))
    if name == "tfhub" and find_spec("tensorflow"):
        from tests.saved_models import save_image_model

        save_image_model(folder.path / "saved")
    if name in DERIVED:
        settings = embedding("first", "plot", "word2vec", "words.txt")
        settings += f'[embeddings.vec]\nfrom = "first"\nencoder = "{name}"\n{DERIVED[name]}'
        if name == "fused":
            settings = settings.replace('from = "first"', 'from = "years"') + YEARS
    else:
        column, model, extra = CASES[name]
        vggish = request.getfixturevalue("vggish_weights")[0] if name == "vggish" else ""
        settings = embedding("vec", column, name, model, extra.format(vggish=vggish))
    folder.table(None, f'lists = ["cast"]\n{settings}')
    return name, rows


def stored(folder):
    rows = folder.store.matrix("vec")
    return dict(
        zip(folder.store.ids("vec"), rows.toarray() if hasattr(rows, "toarray") else rows, strict=True)
    )


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for one, row in theirs.items():
        assert np.allclose(ours[one], row, rtol=1e-3, atol=1e-4), one


def test_an_encoder_is_incremental_resumable_and_fault_isolating(folder, case, monkeypatch):
    name, rows = case
    assert folder.rows(rows).build()["vec"]["rows_encoded"] == ROWS
    whole, fingerprint = stored(folder), folder.manifest.embeddings["vec"].fingerprint
    assert len({row.tobytes() for row in whole.values()}) == ROWS
    assert folder.build()["vec"]["rows_encoded"] == 0
    assert folder.sql("SELECT count(vector) FROM vec") == [(ROWS,)]

    # A test row that comes later, and so is encoded alone, gets the same vector and changes no other.
    shutil.rmtree(folder.path / "data")
    folder.rows(rows[:-1]).build()
    assert (folder.manifest.embeddings["vec"].fingerprint == fingerprint) == (name not in GRAPHS)
    assert folder.rows(rows).build()["vec"]["rows_encoded"] == (ROWS if name in GRAPHS else 1)
    assert_same(stored(folder), whole)

    folder.write("broken", b"\0" * 100)
    bad = {
        "id": "bad",
        "split": "test",
        "plot": "ꙮꙮꙮ",
        "year": "",
        "cast": "",
        "poster": "broken",
        "trailer": "broken",
    }
    folder.rows([*rows, bad]).build()
    folder.cli("gc")
    assert_same(stored(folder), whole)
    assert list(folder.failures) == ([] if name in ("cleora", "tabular", "import") else ["bad"])

    def interrupted(writer, identity, session, items, total, asset):
        if asset != "vec":
            return extraction.extract(writer, identity, session, items, total, asset)
        extraction.extract(writer, identity, session, islice(items, 4), total, asset)
        raise KeyboardInterrupt

    shutil.rmtree(folder.path / "data")
    with monkeypatch.context() as patch:
        patch.setattr(encoding, "extract", interrupted)
        with pytest.raises(KeyboardInterrupt):
            folder.rows(rows).build()
    folder.cli("gc")
    assert folder.build()["vec"]["rows_encoded"] == ROWS - 4
    assert_same(stored(folder), whole)
