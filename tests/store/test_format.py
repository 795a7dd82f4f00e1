"""A store that a release wrote opens, whole, in every later one. Nothing in `formats/` is ever changed.

`python -m tests.store.test_format` writes today's format there, with the answers that it gives.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import fusion
from store import manifest, verification
from store.hashing import hash_values
from tests.faults import EMBEDDINGS, EXPERIMENT, SMALL, contents, kitchen
from tests.projects import Folder, embedding

FORMATS = Path(__file__).with_name("formats")
EVERY_FORM = (
    embedding("steps", "text", "word2vec", "words.txt", "sequence = true")
    + embedding("grams", "text", "ngrams", extra='unit = "words"\nn = 1')
    + embedding("words", "text", "tokens")
    + '[embeddings.axes]\nfrom = "told"\nencoder = "pca"\ndimensions = 2\nindex = true\n'
)


def answers(folder):
    """A hash of each view's columns, so that a later version may add some; and what the model predicts."""
    opened, found = folder.store, {}
    for view in contents(folder):
        rows = opened.sql(f"FROM {view}")
        for column in rows.columns:
            values = sorted(map(repr, rows.select(f'"{column}"').fetchall()))
            found[f"{view}.{column}"] = hash_values(values)
    ids = opened.ids("seen")[:4]
    return found, fusion.trained(opened, "kinds", "gmu").predict_proba(opened, ids).tolist()


@pytest.mark.parametrize("number", range(1, manifest.FORMAT + 1))
def test_a_store_of_each_format_opens_whole(folder, number):
    root = shutil.copytree(FORMATS / str(number), folder.path / "data")
    columns, probabilities = json.loads((FORMATS / f"{number}.json").read_text())
    found = answers(folder)
    assert columns.items() <= found[0].items()
    assert np.allclose(found[1], probabilities, atol=1e-5)
    assert not verification.faults(root, folder.manifest.files())
    for name, entry in folder.manifest.embeddings.items():
        rows = folder.store.matrix(name)
        assert (rows.shape[0] if name == "grams" else len(rows)) == entry.rows > 0


def test_a_newer_store_is_refused_by_every_command_and_left_alone(folder):
    root = shutil.copytree(FORMATS / "1", kitchen(folder).path / "data")
    folder.edit("data/manifest.json", '"reelfuse_format": 1', f'"reelfuse_format": {manifest.FORMAT + 1}')
    before = (root / manifest.FILE).read_bytes()
    for command in (["status"], ["run"], ["gc"], ["verify"], ["sql", "FROM items"]):
        assert "written by a newer reelfuse" in folder.cli(*command, ok=False)
    assert (root / manifest.FILE).read_bytes() == before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        project = kitchen(Folder(Path(scratch)), 20, EMBEDDINGS + EVERY_FORM + EXPERIMENT + SMALL)
        project.write("19.png", "not a picture")
        project.build()
        derived = shutil.ignore_patterns(".*", "catalog.duckdb")
        shutil.copytree(project.path / "data", FORMATS / str(manifest.FORMAT), ignore=derived)
        (FORMATS / f"{manifest.FORMAT}.json").write_text(json.dumps(answers(project), indent=1))
