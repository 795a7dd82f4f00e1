"""`reelfuse verify` and `reelfuse gc`."""

import os
import shutil

import pytest

from store import ReelfuseError
from tests import faults
from tests.faults import Unbroken, kitchen


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) * 2 // 3] ^= 1
    path.write_bytes(content)


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.fixture
def built(folder, monkeypatch):
    monkeypatch.setattr("pipelines.runtime.extraction.PART_BYTES", faults.SMALL_PARTS)
    kitchen(folder).build()
    return folder


def part_of(folder):
    return folder.manifest.vectors[folder.manifest.embeddings["seen"].fingerprint].parts[0]


@pytest.mark.parametrize("harm", [flip, cut, os.remove])
def test_a_damaged_part_is_found_and_only_its_rows_are_encoded_again(built, harm):
    unbroken, part = Unbroken().record(built), part_of(built)
    assert "are whole" in built.cli("verify")
    harm(built.path / "data" / part.file)
    output = built.cli("verify", ok=False)
    assert f"{part.file}: {'missing' if harm is os.remove else 'cut short or altered'}" in output
    assert (built.path / "data/damaged" / part.file).exists() == (harm is not os.remove)
    assert not built.sql("FROM metrics")
    built.cli("gc")
    work = built.build()
    assert (work["told"]["rows_encoded"], work["kinds"]["models_trained"]) == (0, 0)
    assert work["seen"]["rows_encoded"] == part.rows < 20
    unbroken.assert_reached(built)


def test_every_other_kind_of_file_is_found_and_made_again(built):
    unbroken, manifest = Unbroken().record(built), built.manifest
    files = [manifest.asset(name).file for name in ("items", "told", "kinds")]
    for file in [*files, next(iter(manifest.fits.values())).weights]:
        flip(built.path / "data" / file)
    assert "4 of " in built.cli("verify", ok=False)
    work = built.build()
    assert (work["told"]["rows_encoded"], work["kinds"]["models_trained"]) == (0, 1)
    unbroken.assert_reached(built)


def test_what_an_encoder_learnt_is_learnt_again(folder):
    folder.column(["a red kettle", "a blue kettle"]).encoded("tokens")
    words = folder.store.features("vec")
    flip(folder.path / "data" / next(iter(folder.manifest.states.values())))
    folder.cli("verify", ok=False)
    folder.build()
    assert folder.store.features("vec") == words


@pytest.mark.parametrize("harm", [cut, os.remove])
def test_a_damaged_poster_is_fetched_again(fresh, harm):
    fresh.build()
    whole = (poster := next((fresh.path / "data/media").iterdir())).read_bytes()
    harm(poster)
    assert poster.name in fresh.cli("verify", ok=False)
    fresh.build()
    assert poster.read_bytes() == whole


@pytest.mark.parametrize("harm", [flip, cut])
def test_a_damaged_part_is_neither_loaded_nor_merged_into_a_sound_one(built, harm):
    harm(built.path / "data" / part_of(built).file)
    with pytest.raises(ReelfuseError, match="reelfuse verify"):
        built.store.matrix("seen")
    assert "reelfuse verify" in built.cli("gc", ok=False)
    if harm is cut:
        assert "reelfuse verify" in built.cli("sql", "FROM seen", ok=False)


def test_gc_removes_a_killed_runs_drafts_and_nothing_of_the_users(built):
    unbroken, name = Unbroken().record(built), "a" * 32
    mine = [
        "notes.txt",
        ".mine.draft",
        f"mine/x/{name}.parquet",
        "fits/mine/model.json",
        f"media/{name}.jpeg",
    ]
    for file in (files := [built.write(f"data/{one}", "mine") for one in [*mine, f".{name}.draft"]]):
        os.utime(file, (0, 0))
    built.cli("gc")
    assert [file.exists() for file in files] == [True] * len(mine) + [False]
    unbroken.assert_reached(built)


@pytest.mark.parametrize(
    "vanish",
    [
        lambda folder: (folder.path / "items.csv").unlink(),
        lambda folder: folder.write("items.csv", ""),
        lambda folder: folder.write("items.csv", "id,text,picture,kinds\n"),
        lambda folder: [file.unlink() for file in folder.path.glob("*.png")],
        lambda folder: [file.write_bytes(b"") for file in folder.path.glob("*.png")],
    ],
)
def test_a_source_that_is_suddenly_empty_is_an_error_after_which_gc_keeps_the_vectors(
    built, tmp_path, vanish
):
    unbroken, saved = Unbroken().record(built), shutil.copytree(built.path, tmp_path / "saved")
    vanish(built)
    with pytest.raises(ReelfuseError):
        built.build()
    built.cli("gc")
    assert faults.stored_vectors(built) == unbroken.vectors
    shutil.copytree(saved, built.path, ignore=shutil.ignore_patterns("data"), dirs_exist_ok=True)
    work = built.build()
    assert (work["seen"]["rows_encoded"], work["kinds"]["models_trained"]) == (0, 0)
    unbroken.assert_reached(built)
