"""A disk that is really full, or really read-only: a small file system in a namespace of the test's own."""

import os
import shutil
import subprocess
import sys

import pytest

from tests import faults
from tests.faults import Unbroken, kitchen

pytestmark = pytest.mark.full
INSIDE = "REELFUSE_TEST_NAMESPACE"
UNSHARE = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture
def disk(request, folder):
    """The store's folder, as a disk of 8 MiB. Outside a namespace it is None, and the test is run in one."""
    if INSIDE in os.environ:
        (root := folder.path / "data").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", root], check=True)
        return root
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("this machine allows no mount namespace")
    command = [*UNSHARE, sys.executable, "-m", "pytest", "-sm", "", f"--basetemp={folder.path.parent / 'in'}"]
    done = subprocess.run(
        [*command, request.node.nodeid], env=os.environ | {INSIDE: ""}, capture_output=True, text=True
    )
    print(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr
    return None


def test_a_full_disk_is_named_and_a_run_goes_on_once_there_is_room(folder, disk, tmp_path):
    if not disk:
        return
    reference = kitchen(faults.Folder(tmp_path / "reference"))
    reference.build()
    unbroken, failures = Unbroken().record(reference), 0
    kitchen(folder)
    for room in range(0, 2**23, 12 * 2**10):
        (filler := disk / "filler").unlink(missing_ok=True)
        filler.write_bytes(bytes(max(0, shutil.disk_usage(disk).free - room)))
        with faults.started(faults.command, folder.path, ["run"]) as process:
            process.join()
        output = (log := folder.path / "output.log").read_text()
        log.unlink()
        unbroken.assert_sound(folder)
        if not process.exitcode:
            break
        failures += 1
        assert "is full" in output
        assert "Traceback" not in output
    print(f"{failures} runs met a full disk")
    assert failures > 1
    unbroken.assert_reached(folder)


def test_a_read_only_store_answers_and_a_run_that_has_work_says_why_it_cannot(folder, disk, tmp_path):
    if not disk:
        return
    with faults.started(faults.command, kitchen(folder).path, ["run"]) as process:
        process.join()
    before = faults.contents(folder)
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert "stale" not in folder.cli("status")
    assert "f1_macro" in folder.cli("run")
    assert "gmu" in folder.cli("sql", "FROM comparisons")
    assert "are whole" in folder.cli("verify")
    assert "similarity" in folder.cli("similar", "001")
    assert "probabilities" in folder.cli(
        "predict", "kinds", "--text", "red", "--picture", str(folder.path / "1.png"), "--model", "gmu"
    )
    folder.cli("report")
    faults.edit(folder)
    assert "stale" in folder.cli("status")
    for command in ("run", "gc"):
        assert "Read-only file system" in folder.cli(command, ok=False)
    assert faults.contents(folder) == before
    subprocess.run(["mount", "-o", "remount,rw", disk], check=True)
    folder.cli("run")
    faults.edit(reference := kitchen(faults.Folder(tmp_path / "reference")))
    shutil.copytree(folder.path / "splits", reference.path / "splits")
    reference.build()
    Unbroken().record(reference).assert_whole(faults.contents(folder))
