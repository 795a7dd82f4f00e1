"""Only missing work is done, every change reaches what is downstream, and a bad row is only a bad row."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from pipelines.media import hashes
from pipelines.runtime.fidelity import cosines
from store import ReelfuseError
from tests.projects import MINILM, embedding

TEXT = embedding("vec", "text", "text", MINILM)


def stale(folder):
    return {name: state.why for name, state in folder.states().items() if state.kind != "fresh"}


def test_after_ten_plots_are_edited_exactly_ten_rows_are_encoded(films):
    before = films.store.matrix("plot_minilm")
    table = (films.path / "movies.csv").read_text()
    films.write("movies.csv", re.sub(r'\.("?,posters/(\d+))', r" in \2.\1", table, count=10))
    assert stale(films)["movies"] == "movies.csv changed"
    figures = films.build("movies", "plot_minilm", "poster_resnet")
    assert (figures["plot_minilm"]["rows_encoded"], figures["poster_resnet"]["rows_encoded"]) == (10, 0)
    assert np.flatnonzero((films.store.matrix("plot_minilm") != before).any(1)).tolist() == list(range(10))


def test_equal_inputs_are_encoded_once_removed_rows_vanish_and_blank_ones_are_absent(folder):
    figures = folder.table('id,text\n1,rain\n2,rain\n3,snow\n4,\n5," \t"\n', TEXT).build()["vec"]
    assert (figures["rows_encoded"], figures["rows_reused"], figures["rows_failed"]) == (2, 1, 0)
    assert folder.store.ids("vec") == ["1", "2", "3"]
    assert folder.table("id,text\n3,snow\n9,rain\n", TEXT).build()["vec"]["rows_encoded"] == 0
    assert folder.sql("SELECT id FROM vec ORDER BY id") == [("3",), ("9",)]


def test_going_back_to_an_earlier_setting_costs_nothing_until_gc(folder):
    def encoded(extra):
        return folder.table("id,text\n1,rain\n", TEXT + extra).build()["vec"]["rows_encoded"]

    assert [encoded(""), encoded('pooling = "cls"'), encoded("")] == [1, 1, 0]
    folder.cli("gc")
    assert [encoded(""), encoded('pooling = "cls"')] == [0, 1]


def test_a_models_revision_is_pinned_at_first_use(films):
    manifest = films.manifest
    encoder = manifest.vectors[manifest.embeddings["plot_minilm"].fingerprint].encoder
    assert len(manifest.pins[MINILM]) == 40
    assert encoder["revision"] == manifest.pins[MINILM]


def test_a_poster_replaced_with_its_mtime_kept_reaches_the_scores(films, monkeypatch):
    monkeypatch.setattr(hashes, "SETTLED_NS", 0)
    assert stale(films) == {}
    poster = films.path / "posters/0001.jpg"
    content, status = bytearray(poster.read_bytes()), poster.stat()
    content[30] += 1  # In the quantization table, so the size stays the same.
    poster.write_bytes(content)
    os.utime(poster, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert stale(films) == {
        "poster_resnet": "the files in movies.poster changed",
        "genres": "it waits for poster_resnet",
    }

    assert films.build("poster_resnet")["poster_resnet"]["rows_encoded"] == 1
    assert films.sql("SELECT count(*) FROM metrics") == [(0,)]
    assert films.build("genres")["genres"]["models_trained"] == 4


def test_a_settled_file_is_not_read_again(films, monkeypatch):
    monkeypatch.setattr(hashes, "SETTLED_NS", 0)
    films.states()
    monkeypatch.setattr(hashes, "hash_file", lambda path: pytest.fail(f"{path} was read"))
    assert stale(films) == {}


def test_a_change_to_an_unused_column_or_to_the_order_of_rows_redoes_nothing(films):
    header, *rows = (films.path / "movies.csv").read_text().splitlines()
    films.write("movies.csv", "\n".join([header, *reversed(rows)]).replace(",The ", ",A "))
    films.build("movies")
    assert stale(films) == {}


def test_bad_rows_go_to_failures_and_come_back_once_mended(films):
    good = (films.path / "posters/0002.jpg").read_bytes()
    films.write("posters/0001.jpg", "<html>Not found</html>")
    films.write("posters/0002.jpg", good[:2000])
    (films.path / "posters/0003.jpg").unlink()
    films.build("poster_resnet")
    assert films.sql("FROM failures ORDER BY id") == [
        ("poster_resnet", "0001", "not a picture or a video: posters/0001.jpg"),
        ("poster_resnet", "0002", "a damaged picture (image file is truncated): posters/0002.jpg"),
        ("poster_resnet", "0003", "no such file: posters/0003.jpg"),
    ]
    assert films.sql("SELECT count(*) FROM poster_resnet") == [(157,)]
    assert "poster_resnet" not in stale(films)
    films.write("posters/0002.jpg", good)
    assert films.build("poster_resnet")["poster_resnet"]["rows_failed"] == 2


@pytest.mark.parametrize(
    ("harm", "cause"),
    [(os.unlink, "no such file"), (lambda f: f.write_text(f.name), "not a picture or a video")],
)
def test_when_most_rows_fail_the_run_names_the_cause_and_keeps_the_vectors(films, harm, cause):
    for poster in sorted((films.path / "posters").iterdir())[:100]:
        harm(poster)
    with pytest.raises(ReelfuseError, match=f"100 of 160 rows failed.*{cause}: posters/0001.jpg"):
        films.build()
    assert len(films.store.ids("poster_resnet")) == 160
    assert films.states()["poster_resnet"].kind == "failed"


def test_an_overlong_text_is_a_failed_row(folder):
    folder.table(f"id,text\n1,rain\n2,snow\n3,{'a ' * 600_000}\n", TEXT).build()
    assert folder.sql("FROM failures") == [("vec", "3", "longer than 1,000,000 characters")]


def test_a_joined_dataset_finds_the_files_of_its_tables_and_shares_their_vectors(films):
    films.write("more/votes.csv", "id,votes\n0001,5\n0002,6\n")
    extra = '[datasets.votes]\npath = "more/votes.csv"\n[datasets.items]\nsource = "sql"\n'
    extra += "query = \"SELECT id, replace(poster, '/', '\\\\') AS art FROM movies JOIN votes USING (id)\"\n"
    films.edit(
        "reelfuse.toml",
        "[embeddings.",
        extra + embedding("art", "art", "image", "timm/resnet18.a1_in1k") + "[embeddings.",
    )
    assert films.build("votes", "items", "art")["art"] == {
        "rows_encoded": 0,
        "rows_reused": 2,
        "rows_failed": 0,
    }


def test_an_asset_removed_from_the_project_loses_its_view(folder):
    folder.table("id,text\n1,rain\n", TEXT).build()
    folder.table(None).build()
    assert ("vec",) not in folder.sql("SHOW TABLES")


SHORT_CHECKPOINTS = """
from pipelines.runtime import extraction
from pipelines.cli import main
extraction.PART_SECONDS = 0.2
main(["run"])
"""


@pytest.mark.parametrize("ending", [pytest.param(signal.SIGKILL, marks=pytest.mark.full), signal.SIGINT])
def test_a_run_that_is_stopped_goes_on_from_its_checkpoint_to_the_same_store(folder, ending):
    rows = 4000
    folder.table(
        "id,text\n" + "".join(f"{n},Film {n} is about {'rain and ' * (n % 9)}snow\n" for n in range(rows)),
        TEXT,
    )

    def saved():
        return sum(part.rows for vectors in folder.manifest.vectors.values() for part in vectors.parts)

    command = [sys.executable, "-c", SHORT_CHECKPOINTS]
    with subprocess.Popen(command, cwd=folder.path, stderr=subprocess.PIPE, text=True) as run:
        while not saved() and run.poll() is None:
            time.sleep(0.02)
        run.send_signal(ending)
        assert "Traceback" not in run.stderr.read()
    kept = saved()
    assert run.returncode != 0
    assert 0 < kept < rows
    folder.cli("gc")
    assert f"vec: {rows - kept:,} encoded, {kept:,} reused" in folder.cli("run")
    assert saved() == rows

    resumed = folder.store.matrix("vec")
    shutil.rmtree(folder.path / "data")
    folder.build()
    assert cosines(resumed, folder.store.matrix("vec")).min() > 0.9999


def test_an_asset_that_returns_to_the_project_needs_no_raw_files(films):
    shutil.rmtree(films.path / "posters")
    whole = (films.path / "reelfuse.toml").read_text()
    films.write("reelfuse.toml", whole.partition("[embeddings.poster")[0])
    films.cli("run")
    films.write("reelfuse.toml", whole)
    assert "0 models trained, 4 reused" in films.cli("run", "genres")


@pytest.mark.parametrize(
    ("lost", "redone"),
    [
        ("vectors", "160 encoded"),
        ("embeddings", "0 encoded"),
        ("fits", "4 models trained"),
        ("datasets", "read 160"),
    ],
)
def test_files_lost_from_the_store_are_reported_and_made_again(films, lost, redone):
    shutil.rmtree(films.path / "data" / lost)
    assert "missing from the store" in films.cli("status")
    assert redone in films.cli("run")
    assert stale(films) == {}


def test_a_text_with_no_known_word_gets_no_vector(folder):
    folder.table("id,text\n1,rain\n2,snow 🚀\n3,🙂🙂\n", TEXT).build()
    assert folder.sql("FROM failures") == [("vec", "3", "no word is in the model's vocabulary")]
