"""However a run is stopped, the store is sound, and the next run ends as an unbroken one does."""

import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from itertools import count

import pytest
from playwright.sync_api import expect

from tests import faults
from tests.faults import EMBEDDINGS, EXPERIMENT, PROCESSES, SMALL, Unbroken, kitchen, started
from tests.pipelines.test_ui import chromium, eventually, materialize_all, serving
from tests.projects import BIN, Folder

full = pytest.mark.full
SHARDS = 4


def copied(folder, path):
    shutil.rmtree(path, ignore_errors=True)
    # The catalog holds its own place, and would refuse to answer in another.
    return Folder(shutil.copytree(folder.path, path, ignore=shutil.ignore_patterns("catalog.duckdb")))


@pytest.mark.parametrize("rerun", [False, True])
@pytest.mark.parametrize(
    ("first", "step"), [(9, 30), *(pytest.param(n, SHARDS, marks=full) for n in range(SHARDS))]
)
def test_a_kill_before_any_write_rename_or_deletion_loses_and_doubles_nothing(
    folder, tmp_path, rerun, first, step
):
    kitchen(
        folder,
        settings=EMBEDDINGS
        + '[experiments.kinds]\ninputs = ["told"]\ntarget = "kinds"\nmodels = ["single"]\n'
        + SMALL,
    )
    unbroken = Unbroken()
    if rerun:
        folder.build()
        unbroken.record(folder)
        faults.edit(folder)
    faults.update((reference := copied(folder, tmp_path / "reference")).path)
    unbroken.record(reference)
    for kills, moment in enumerate(count(first, step)):
        victim = copied(folder, tmp_path / "victim")
        with started(faults.update, victim.path, moment) as process:
            process.join()
        if process.exitcode == 0:
            print(f"{kills} kills")
            break
        assert process.exitcode == -signal.SIGKILL
        unbroken.assert_sound(victim)
        faults.update(victim.path)
        unbroken.assert_reached(victim)
    assert moment > 50


CRAWLED = (
    EMBEDDINGS.replace('"items"', '"movies"').replace('"text"', '"plot"').replace('"picture"', '"poster"')
    + '[embeddings.axes]\nfrom = "told"\nencoder = "pca"\ndimensions = 2\n'
    + '[experiments.genres]\ninputs = ["axes", "seen"]\ntarget = "genres"\nmodels = ["gmu"]\n'
    + f"{SMALL}options.gmu.search = 2\n"
)


@pytest.mark.parametrize(
    ("stop", "times", "seed"),
    [
        (signal.SIGKILL, 4, 0),
        *(pytest.param(signal.SIGKILL, 50, seed, marks=full) for seed in range(2, 6)),
        pytest.param(signal.SIGINT, 30, 6, marks=full),
    ],
)
def test_kills_and_ctrl_c_at_random_moments_of_crawl_extraction_and_training(
    fresh, services, tmp_path, stop, times, seed
):
    fresh.write("reelfuse.toml", (fresh.path / "reelfuse.toml").read_text() + CRAWLED)
    words = ["Hero", "returns", *map(str, services.films)]
    fresh.write("words.txt", "".join(f"{word} {n} {n % 5} {n % 3}\n" for n, word in enumerate(words, 1)))
    (reference := copied(fresh, tmp_path / "reference")).build()
    unbroken, chance, phases = Unbroken().record(reference), random.Random(seed), Counter()
    victim, services.latency = copied(fresh, tmp_path / "victim"), 0.01
    while True:
        working, last = PROCESSES.Event(), phases.total() == times
        with started(faults.command, victim.path, ["run"], working) as process:
            # A quarter are timed from the start, and the others from the first step that has work.
            if chance.random() < 0.75 or stop == signal.SIGINT:
                while process.is_alive() and not working.wait(0.01):
                    pass
            process.join(None if last else chance.expovariate(1.5))
            if process.is_alive():
                faults.signal_group(process, stop)
                process.join(30)
                assert not process.is_alive()
        unbroken.assert_sound(victim)
        if process.exitcode:
            assert not last, (victim.path / "output.log").read_text()
            done = victim.manifest.names
            phases[next((one.group for one in victim.steps.values() if one.name not in done), "the end")] += 1
            continue
        unbroken.assert_reached(victim)
        assert "Traceback" not in (victim.path / "output.log").read_text()
        if last:
            break
        victim = copied(fresh, tmp_path / "victim")
    print(dict(phases))
    assert times < 50 or min(phases[one] for one in ("datasets", "embeddings", "experiments")) > 0


def test_two_runs_at_once_take_turns_while_duckdb_reads_whole_views(folder, tmp_path):
    kitchen(folder).build()
    unbroken = Unbroken().record(folder)
    faults.edit(folder)
    (reference := copied(folder, tmp_path / "reference")).build()
    unbroken.record(reference)
    seen = []
    with (
        started(faults.command, folder.path, ["run"]) as one,
        started(faults.command, folder.path, ["run"]) as other,
    ):
        while one.is_alive() or other.is_alive():
            unbroken.assert_whole(found := faults.catalog_contents(folder))
            # A score is only ever seen beside the rows that it came from.
            assert not found["metrics"] or found in unbroken.states
            seen.append(bool(found["metrics"]))
            time.sleep(0.02)
    assert (one.exitcode, other.exitcode) == (0, 0)
    assert set(seen) == {False, True}
    unbroken.assert_reached(folder)
    assert (folder.path / "output.log").read_text().count("kinds: 0 models trained") == 1


@full
def test_a_run_that_is_terminated_in_the_ui_keeps_its_work(folder, tmp_path):
    kitchen(folder, settings=f"{EMBEDDINGS}{EXPERIMENT}{SMALL}seeds = 40\n")
    (reference := copied(folder, tmp_path / "reference")).build()
    unbroken = Unbroken().record(reference)
    command = [BIN / "reelfuse", "ui", "--no-browser"]
    with serving(command, folder.path, {"kinds"}) as address, chromium() as page:
        materialize_all(page, address)
        eventually(lambda: folder.manifest.fits)
        page.get_by_role("button", name="Terminate").click()
        page.get_by_role("button", name="Terminate 1 run").click()
        expect(page.get_by_text("Canceled", exact=True).first).to_be_attached(timeout=60_000)
        unbroken.assert_sound(folder)
        assert "kinds" not in folder.manifest.experiments
        kept = len(folder.manifest.fits)
        output = subprocess.check_output([BIN / "reelfuse", "run"], cwd=folder.path, text=True)
    assert f"trained, {kept} reused" in output
    unbroken.assert_reached(folder)
