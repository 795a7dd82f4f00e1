"""Every change reaches the scores, and until it has, none is shown."""

import os
import shutil

import pytest

from pipelines.encoders.word2vec import Word2Vec
from store import ReelfuseError
from tests import faults
from tests.faults import kitchen, picture
from tests.projects import Folder


def poster(folder, _):
    before = (folder.path / "1.png").stat()
    os.utime(folder.write("1.png", picture(1001)), ns=(before.st_atime_ns, before.st_mtime_ns))


def implementation(_, monkeypatch):
    monkeypatch.setattr(Word2Vec, "implementation", Word2Vec.implementation + 1)


CHANGES = {
    "poster": poster,
    "implementation": implementation,
    "weights": lambda folder, _: folder.edit("words.txt", "red ", "red 1e1 0 0 0 0 0\nunused "),
    "label": lambda folder, _: folder.edit("items.csv", ".png,plain", ".png,red"),
    "split": lambda folder, _: folder.edit("splits/items.csv", ",train", ",test"),
    "option": lambda folder, _: folder.edit("reelfuse.toml", "hidden = 8", "hidden = 9"),
}


@pytest.mark.parametrize("what", CHANGES)
def test_a_change_hides_the_scores_until_they_equal_a_new_stores(folder, tmp_path, monkeypatch, what):
    kitchen(folder).build()
    before = faults.contents(folder)
    CHANGES[what](folder, monkeypatch)
    assert folder.states()["kinds"].kind == "stale"
    assert "not up to date" in folder.cli("report", ok=False)
    output = folder.cli("sql", "SELECT count(*) AS n FROM Metrics", "--format", "csv")
    assert "hidden" in output
    assert "n\n0\n" in output

    assert folder.build()["kinds"]["models_trained"]
    new = Folder(shutil.copytree(folder.path, tmp_path / "new", ignore=shutil.ignore_patterns("data")))
    new.build()
    assert faults.contents(folder) == faults.contents(new)
    assert (faults.contents(folder)["predictions"] != before["predictions"]) == (what != "implementation")


def test_after_a_run_that_failed_no_client_shows_the_old_scores(folder):
    kitchen(folder).build()
    before = faults.contents(folder)
    folder.edit("items.csv", "001,", "000,")
    with pytest.raises(ReelfuseError):
        folder.build()
    assert not folder.sql("FROM metrics")
    assert not faults.catalog_contents(folder)["comparisons"]
    folder.write("items.csv", kitchen(folder).path.joinpath("items.csv").read_bytes())
    assert folder.build()["kinds"]["models_trained"] == 0
    assert faults.catalog_contents(folder) == before


def test_a_change_that_no_score_rests_on_hides_none(folder):
    kitchen(
        folder, settings=faults.EMBEDDINGS + faults.EXPERIMENT.replace(', "seen"', "") + faults.SMALL
    ).build()
    poster(folder, None)
    assert "gmu" in folder.cli("sql", "FROM comparisons")
    folder.cli("report")


def test_a_run_hides_stale_scores_that_it_never_reaches_and_shows_them_when_the_change_is_undone(folder):
    kitchen(folder).build()
    for file in folder.path.glob("*.png"):
        file.unlink()
    folder.edit("reelfuse.toml", "[8, 8]", "[9, 9]")
    folder.edit("reelfuse.toml", "hidden = 8", "hidden = 9")
    folder.cli("run", ok=False)
    assert folder.manifest.superseded == ["kinds", "seen"]
    folder.edit("reelfuse.toml", "[9, 9]", "[8, 8]")
    folder.edit("reelfuse.toml", "hidden = 9", "hidden = 8")
    assert "0 models trained" in folder.cli("run", "kinds")
    assert faults.catalog_contents(folder)["metrics"]
