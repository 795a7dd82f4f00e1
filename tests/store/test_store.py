import json
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import store
from store import ReelfuseError, catalog, collection, forms
from store.entries import Embedding, Origin, VectorSet
from store.hashing import hash_bytes, hash_text_sql
from store.manifest import Manifest
from store.writer import fingerprint, writing
from tests.projects import BIN

ENCODER = {"encoder": "seeded"}


def vector_of(text):
    return np.random.default_rng(list(text.encode())).random(4, np.float32)


def put(root, texts, name="vec"):
    """Publish an embedding of these texts by id, with a part for the texts that the store lacks."""
    hashes = {one: hash_bytes(text.encode()) for one, text in texts.items()}
    with writing(root) as writer:
        known = writer.manifest.vectors.get(fingerprint(ENCODER))
        have = {
            h
            for part in (known.parts if known else [])
            for h in pq.ParquetFile(root / part.file).read()["hash"].to_pylist()
        }
        if new := {hashes[one]: vector_of(text) for one, text in texts.items() if hashes[one] not in have}:
            form = forms.form_of(next(iter(new.values())))
            column = forms.to_arrow(form, list(new.values()))
            writer.add_part(VectorSet(encoder=ENCODER, form=form), list(new), column, "cpu", "float32")
        draft = writer.draft()
        reasons = pa.nulls(len(texts), pa.string())
        pq.write_table(
            pa.table({"id": list(hashes), "hash": list(hashes.values()), "reason": reasons}), draft
        )
        entry = Embedding(
            origin=Origin(recipe="", reads={}, files={}),
            version="1",
            dataset="items",
            fingerprint=fingerprint(ENCODER),
            file=writer.keep(draft, f"embeddings/{name}"),
            rows=len(texts),
            failed=0,
        )
        writer.publish(name, entry)


def shell(catalog_file, query, cwd="/"):
    return subprocess.run(
        [BIN / "duckdb", "-csv", "-noheader", catalog_file, query], cwd=cwd, capture_output=True, text=True
    )


@pytest.fixture
def root(folder):
    put(folder.path / "data", {"007": "a", "008": "b", "009": "a"})
    return folder.path / "data"


def test_a_matrix_follows_the_order_of_the_ids_asked_for(root):
    opened = store.open(root.parent)
    assert opened.ids("vec") == ["007", "008", "009"]
    assert np.array_equal(opened.matrix("vec", ["008", "007", "008"]), [vector_of(t) for t in "bab"])
    assert opened.matrix("vec", []).shape == (0, 4)


def test_an_id_without_a_vector_and_a_misspelt_name_are_errors(root):
    with pytest.raises(ReelfuseError, match="such as '7'"):
        store.open(root).matrix("vec", ["008", 7])
    with pytest.raises(ReelfuseError, match="Did you mean 'vec'"):
        store.open(root).matrix("vek")


def test_the_stock_shell_reads_the_views_from_any_directory(root):
    query = "SELECT count(*), any_value(typeof(vector)), (SELECT count(*) FROM metrics) FROM vec"
    assert shell(root / "catalog.duckdb", query).stdout.strip() == "3,FLOAT[4],0"
    assert shell("data/catalog.duckdb", query, cwd=root.parent).stdout.strip() == "3,FLOAT[4],0"


def test_a_copied_catalog_refuses_to_answer_until_it_is_rewritten(root, tmp_path):
    copy = Path(shutil.copytree(root, tmp_path / "copy"))
    assert "moved or copied" in shell(copy / "catalog.duckdb", "SELECT count(*) FROM vec").stderr
    catalog.refresh(copy)
    shutil.rmtree(root)
    assert shell(copy / "catalog.duckdb", "SELECT count(*) FROM vec").stdout.strip() == "3"


def test_an_open_shell_neither_blocks_a_writer_nor_loses_its_snapshot(root):
    command = [BIN / "duckdb", "-csv", "-noheader", root / "catalog.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        print("SELECT count(*) FROM vec;", file=reader.stdin, flush=True)
        assert reader.stdout.readline().strip() == "3"
        put(root, {"1": "z"})
        assert shell(root / "catalog.duckdb", "SELECT count(*) FROM vec").stdout.strip() == "1"
        assert reader.communicate("SELECT count(*) FROM vec;")[0].strip() == "3"


def test_an_open_store_sees_each_commit_and_nothing_uncommitted(root):
    opened = store.open(root)
    with writing(root) as writer:
        writer.manifest.embeddings.clear()
        assert opened.sql("SELECT count(*) FROM vec").fetchall() == [(3,)]
    put(root, {"1": "z"})
    assert opened.sql("SELECT id FROM vec WHERE id = ?", ["1"]).fetchall() == [("1",)]


def test_writers_take_turns_and_lose_no_commit(root):
    threads = [threading.Thread(target=put, args=(root, {"1": "same"}, f"e{n}")) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [store.open(root).sql(f"SELECT count(*) FROM e{n}").fetchall() for n in range(4)] == [[(1,)]] * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(reelfuse_format=2), "newer reelfuse"),
        (lambda manifest: manifest.pop("reelfuse_format"), "not a reelfuse manifest"),
        (lambda manifest: manifest["embeddings"]["vec"].update(file="../../secret.parquet"), "damaged"),
        (lambda manifest: manifest["embeddings"]["vec"].update(fingerprint="../../mine"), "damaged"),
    ],
)
def test_a_manifest_that_is_newer_foreign_or_points_outside_is_refused(root, change, message):
    manifest = json.loads((root / "manifest.json").read_text())
    change(manifest)
    (root / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ReelfuseError, match=message):
        store.open(root)


def test_gc_merges_parts_and_leaves_files_that_it_did_not_write(root):
    mine = [root / "notes.txt", root / "embeddings" / "vec" / "mine.parquet"]
    for file in mine:
        file.write_text("mine")
    put(root, {"007": "a", "010": "c"})
    with writing(root) as writer:
        assert collection.collect(writer, ["vec"]) > 0
    [vectors] = Manifest.load(root).vectors.values()
    assert [part.rows for part in vectors.parts] == [2]
    assert len(list(root.glob("vectors/*/*"))) == 1
    assert all(file.exists() for file in mine)


@given(
    st.lists(
        st.none() | st.dictionaries(st.sampled_from("abcdef"), st.sampled_from("uvwxyz"), min_size=1),
        max_size=5,
    )
)
def test_any_run_of_commits_and_collections_leaves_the_last_commit(history):
    with tempfile.TemporaryDirectory() as scratch:
        root, expected = Path(scratch), {"a": "u"}
        for texts in [expected, *history]:
            if texts:
                put(root, expected := texts)
            else:
                with writing(root) as writer:
                    collection.collect(writer, ["vec"])
        opened = store.open(root)
        wanted = [(one, tuple(vector_of(text).tolist())) for one, text in sorted(expected.items())]
        assert opened.sql("FROM vec ORDER BY id").fetchall() == wanted
        assert np.array_equal(opened.matrix("vec"), [vector_of(text) for text in expected.values()])


@given(st.text())
def test_sql_and_python_hash_a_text_alike(text):
    assert duckdb.execute(f"SELECT {hash_text_sql('?::VARCHAR')}", [text]).fetchall() == [
        (hash_bytes(text.encode()),)
    ]
