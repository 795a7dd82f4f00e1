import os
import signal
import time
from itertools import islice

import psutil
import pytest

from pipelines.media import isolation, stills
from tests import decoders, faults
from tests.faults import EMBEDDINGS, Unbroken, kitchen
from tests.pipelines.test_ui import eventually

CAUSES = {
    "crash": "the decoder crashed",
    "hang": "the decoder hung",
    "greed": "takes more than 4 GiB to decode",
    "odd": "the decoder failed",
}


def with_files(folder, *names):
    kitchen(folder, settings=EMBEDDINGS)
    for n, name in enumerate(names):
        (folder.path / f"{n}.png").rename(folder.path / f"{name}.png")
        folder.edit("items.csv", f",{n}.png", f",{name}.png")
    return folder


def test_a_file_that_crashes_hangs_or_swells_a_decoder_fails_only_its_row(folder, tmp_path, monkeypatch):
    (reference := with_files(faults.Folder(tmp_path / "reference"), *CAUSES)).build()
    unbroken = Unbroken().record(reference)
    with monkeypatch.context() as patch:
        patch.setattr(stills, "of_picture", decoders.moody)
        patch.setattr(isolation, "SECONDS", 3)
        with_files(folder, *CAUSES).build()
    assert [reason.partition(": ")[0] for reason in folder.failures.values()] == list(CAUSES.values())
    assert faults.contents(folder)["seen"] == unbroken.states[0]["seen"][len(CAUSES) :]
    assert folder.build(refresh=True)["seen"]["rows_encoded"] == len(CAUSES)
    unbroken.assert_reached(folder)


def test_a_decoder_that_is_killed_midway_goes_on_where_it_was(tmp_path):
    assert list(isolation.isolated(decoders.killed_once, tmp_path / "marker", 11)) == list(range(11))
    assert (tmp_path / "marker").exists()


def test_a_file_that_is_left_half_read_does_not_leak_into_the_next(tmp_path):
    assert list(islice(isolation.isolated(decoders.killed_once, tmp_path, 9), 3)) == [0, 1, 2]
    assert list(isolation.isolated(decoders.killed_once, tmp_path, 2)) == [0, 1]


def run_moodily(path):
    stills.of_picture = decoders.moody
    faults.command(path, ["run"])


@pytest.mark.full
def test_ctrl_c_does_not_wait_for_a_hung_decoder(folder):
    with faults.started(run_moodily, with_files(folder, "hang").path) as process:
        eventually(lambda: psutil.Process(process.pid).children())
        time.sleep(2)
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        process.join(20)
        assert process.exitcode == 1
    assert not psutil.wait_procs(children, 5)[1]
    assert "interrupted" in (folder.path / "output.log").read_text()
