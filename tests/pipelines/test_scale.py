"""Stores and media in a bucket, work on a Ray cluster, and int8."""

import logging
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import store
from pipelines.demo import films
from store import ReelfuseError, buckets
from store.writer import writing
from tests.clusters import BUCKET, ray_cluster, seaweedfs
from tests.pipelines.test_painting import shop
from tests.pipelines.test_ui import eventually
from tests.planted import study
from tests.projects import MINILM, RESNET, Folder, embedding
from tests.recordings import drifting, record

pytestmark = pytest.mark.extras
ENCODERS = embedding("told", "text", "text", MINILM) + embedding("seen", "picture", "image", RESNET)
GRAMS = embedding("grams", "text", "ngrams")


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module")
def cluster(s3):
    # Without the first, Ray asks the network for this machine's address, and listens there.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        with ray_cluster() as address:
            yield f'engine = "ray"\naddress = "{address}"\n'


@pytest.fixture
def url(s3, tmp_path):
    return f"s3://{BUCKET}/{tmp_path.name}"


def headed(folder, top, settings):
    folder.table(None, settings).write("reelfuse.toml", top + (folder.path / "reelfuse.toml").read_text())
    return folder


def put(url, content):
    with buckets.reaching(url) as (client, key):
        client.put(key, content)


def objects(url):
    with buckets.reaching(url) as (client, prefix):
        return {one["path"].removeprefix(f"{prefix}/") for one in client.list(prefix).collect()}


def assert_same(ours, theirs, name):
    assert ours.ids(name) == theirs.ids(name)
    a, b = (
        one.toarray() if hasattr(one, "toarray") else one for one in (ours.matrix(name), theirs.matrix(name))
    )
    assert ((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min() > 0.99
    [vectors] = [
        one for key, one in ours.manifest.vectors.items() if key == ours.manifest.embeddings[name].fingerprint
    ]
    assert sum(part.rows for part in vectors.parts) == len(set(ours.rows(name, None)[1]["hash"]))


def test_a_store_in_a_bucket_is_shared_by_machines_and_none_overwrites_anothers_commit(folder, url, tmp_path):
    shop(folder, 30).table(None, GRAMS).cli("run")
    headed(folder, f'store = "{url}"\n', GRAMS).cli("run")
    assert objects(url) == {"manifest.json", *folder.manifest.files()}
    assert_same(store.open(url), folder.store, "grams")

    other = Folder(shutil.copytree(folder.path, tmp_path / "other", ignore=shutil.ignore_patterns("data")))
    assert "0 encoded, 30 reused" in other.cli("run")
    with writing(folder.path / "data", url) as slower:
        other.edit("reelfuse.toml", '"ngrams"', '"ngrams"\nn = 2')
        other.cli("run")
        with pytest.raises(ReelfuseError, match="Another machine has changed"):
            slower.checkpoint()
    put(f"{url}/notes.txt", b"mine")
    other.cli("gc")
    assert objects(url) == {"manifest.json", "notes.txt", *other.manifest.files()}
    assert_same(store.open(url), other.store, "grams")

    folder.table(None, GRAMS + "n = 4").cli("run")
    assert "each hold work that the other lacks" in headed(folder, f'store = "{url}"\n', GRAMS).cli(
        "run", ok=False
    )
    with pytest.raises(ReelfuseError, match="There is no store in"):
        store.open(f"{url}-not")


def test_a_part_that_is_altered_in_the_bucket_is_made_again(folder, url):
    headed(shop(folder, 30), f'store = "{url}"\n', GRAMS).cli("run")
    [part] = [file for file in folder.manifest.files() if file.startswith("vectors")]
    put(f"{url}/{part}", b"not Parquet")
    shutil.rmtree(folder.path / "data")
    assert "29 encoded" in folder.cli("run")
    assert_same(store.open(url), folder.store, "grams")


def test_on_ray_with_store_and_media_in_a_bucket_the_vectors_equal_a_local_runs(
    folder, cluster, url, tmp_path, caplog
):
    record(folder.path / "film.mp4", drifting(2, 0, 6, (64, 64)))
    shop(folder, 200).edit("items.csv", ",7.png", ",film.mp4")
    folder.edit("items.csv", ",8.png", ",gone.png")
    local = Folder(shutil.copytree(folder.path, tmp_path / "local"))
    local.table(None, ENCODERS + GRAMS).build()
    for file in [*folder.path.glob("*.png"), folder.path / "film.mp4"]:
        put(f"{url}-media/a b/{file.name}", file.read_bytes())
        file.unlink()
    rows = store.reader.records(local.store.sql("FROM items"))
    folder.rows([row | {"picture": f"{url}-media/a b/{row['picture']}"} for row in rows])
    with caplog.at_level(logging.DEBUG, "pipelines"):
        headed(folder, f'{cluster}store = "{url}"\n', ENCODERS + GRAMS).build()
    assert caplog.text.count("on 2 Ray workers") == 3
    calls = re.findall(r"told: .* rows done(.*)", caplog.text)
    assert len(calls) > 2 >= sum("has loaded the model" in call for call in calls) > 0
    for name in ("told", "seen", "grams"):
        assert_same(store.open(url), local.store, name)
    assert list(folder.failures) == ["8"]

    put(f"{url}-media/a b/1.png", (local.path / "2.png").read_bytes())
    assert folder.states()["seen"].kind == "stale"
    folder.build()
    assert np.array_equal(*folder.store.matrix("seen", ["1", "2"]))


def test_a_worker_that_is_killed_midway_loses_and_doubles_nothing(folder, cluster, tmp_path):
    import psutil

    folder.column([f"item {n} is a {'very ' * (n % 40)}good kettle" for n in range(2500)])
    local = Folder(shutil.copytree(folder.path, tmp_path / "local"))
    local.table(None, embedding("vec", "x", "text", MINILM)).build()
    headed(folder, cluster, embedding("vec", "x", "text", MINILM))
    command = [Path(sys.executable).parent / "reelfuse", "run"]

    def busy():
        ours = psutil.Process().children(recursive=True)
        return [one for one in ours if one.is_running() and "_encode" in one.name() + " ".join(one.cmdline())]

    with subprocess.Popen(command, cwd=folder.path) as run:
        eventually(lambda: folder.manifest.vectors and busy())
        time.sleep(0.3)
        busy()[0].send_signal(signal.SIGKILL)
    assert run.returncode == 0
    assert_same(folder.store, local.store, "vec")


def test_a_searchs_trials_spread_and_draw_what_they_would_here(folder, cluster):
    def trials(top):
        shutil.rmtree(folder.path / "data", ignore_errors=True)
        study(folder, 'inputs = ["a"]\nmodels = ["single"]\nsearch = "paper"\ndefaults = { epochs = 1 }')
        folder.write("reelfuse.toml", top + (folder.path / "reelfuse.toml").read_text())
        folder.build()
        [found] = folder.manifest.searches.values()
        return found

    here, there = trials(""), trials(cluster)
    assert [one.options for one in there] == [one.options for one in here]
    assert [one.history[0] for one in there] == pytest.approx([one.history[0] for one in here], abs=0.02)


def test_int8_is_calibrated_once_does_not_depend_on_the_batch_and_is_refused_if_it_loses_too_much(
    folder, monkeypatch
):
    chance = random.Random(0)
    plots = list({films.plot(chance, chance.sample(list(films.GENRES), 2)): 0 for _ in range(120)})
    exact = folder.column(plots[:-1]).encoded("text", MINILM)
    quick = folder.encoded("text", MINILM, 'precision = "int8"')
    assert 0.99 < np.mean([quick[one] @ exact[one] for one in exact]) < 0.9999
    assert folder.column(plots).build()["vec"]["rows_encoded"] == 1
    [alone] = folder.store.matrix("vec", [len(plots) - 1])
    for part in (folder.path / "data/vectors").glob("*/*"):
        part.unlink()
    assert folder.build()["vec"]["rows_encoded"] == len(plots)
    assert alone @ folder.store.matrix("vec", [len(plots) - 1])[0] > 0.999

    monkeypatch.setattr("pipelines.runtime.quantization.LEAST_COSINE", 0.9999)
    shutil.rmtree(folder.path / "data")
    with pytest.raises(ReelfuseError, match="loses too much in int8"):
        folder.column(plots[:-1]).build()
