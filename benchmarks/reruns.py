"""The whole job; then with nothing changed, after kill -9, and with ten plots edited."""

import re
import statistics
import subprocess
import sys
import time

import numpy as np

import store
from benchmarks.harness import REELFUSE, bench, report, timed
from pipelines.runtime.fidelity import cosines
from store.manifest import Manifest


def saved_rows(folder):
    return sum(
        part.rows for vectors in Manifest.load(folder / "data").vectors.values() for part in vectors.parts
    )


def kill_after_checkpoint(folder, name, delay):
    """Returns the seconds of work since the last checkpoint, which are what the kill loses."""
    before = saved_rows(folder)
    with subprocess.Popen(
        [REELFUSE, "run", name], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as run:
        while saved_rows(folder) == before and run.poll() is None:
            time.sleep(0.1)
        time.sleep(delay)
        if run.poll() is not None:
            sys.exit("The run ended before it could be killed. Use more rows.")
        run.kill()
    return time.time() - (folder / "data" / "manifest.json").stat().st_mtime


with bench(__doc__) as b:
    whole = b.project("whole")
    first = timed(REELFUSE, "run", cwd=whole)
    report("the whole job, first use of both models", f"{first.seconds:.1f} s")

    for command in (["run"], ["status"], ["sql", "SELECT count(*) FROM plots"], ["--help"]):
        seconds = statistics.median(timed(REELFUSE, *command, cwd=whole).seconds for _ in range(5))
        report(f"`{command[0]}` with nothing changed, median of 5", f"{seconds:.2f} s")
    imports = timed(sys.executable, "-X", "importtime", REELFUSE, "run", cwd=whole).output
    report("that `run` imports torch", bool(re.search(r"\| +torch$", imports, re.MULTILINE)))

    broken = b.project("broken")
    for name in ("plots", "posters"):
        lost = kill_after_checkpoint(broken, name, delay=9)
        timed(REELFUSE, "run", name, cwd=broken)
        ours, unbroken = (store.open(folder) for folder in (broken, whole))
        a, z = ours.matrix(name, unbroken.ids(name)), unbroken.matrix(name)
        report(
            f"kill -9 during {name}, just before a checkpoint",
            f"{lost:.1f} s repeated; same ids: {ours.ids(name) == unbroken.ids(name)}; "
            f"{np.all(a == z, axis=1).mean():.1%} bit for bit, worst cosine {cosines(a, z).min():.6f}",
        )

    edited = [{**film, "plot": f"{film['plot']} Restored."} for film in b.films[:10]] + b.films[10:]
    run = timed(REELFUSE, "run", "plots", "posters", cwd=b.project("whole", edited))
    counts = ", ".join(re.findall(r"\w+: \d+ encoded", run.output))
    report("ten plots edited", f"{counts}; {run.seconds:.1f} s")
