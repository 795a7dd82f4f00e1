"""`auto` beside AutoGluon on the same vectors. Both get the same thresholds, tuned on dev."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import fusion
import store
from benchmarks.harness import PEERS, processor, report, timed
from fusion import thresholds
from fusion.metrics import METRICS, Scored, score
from fusion.stored import Examples

INPUTS = ["plot_mpnet", "poster_siglip"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="that of `benchmarks.studies`, after its part `auto`")
parser.add_argument("python", help="of an environment that has autogluon.tabular[lightgbm] and torch")
parser.add_argument(
    "times", type=float, nargs="+", help="AutoGluon's time limits, as multiples of auto's time"
)
arguments = parser.parse_args()
examples = Examples.load(store.open(arguments.folder), INPUTS, ["genres"])
task, rows = examples.task, {split: examples.rows(split) for split in ("train", "dev", "test")}


def row(name, seconds, outputs, cuts):
    scored = Scored(task.kind, rows["test"].y, outputs, task.decide(outputs, cuts))
    report(
        name,
        f"{seconds:.0f}",
        *(f"{score(METRICS[metric], scored):.3f}" for metric in ("f1_macro", "map_macro")),
    )


print(f"On {processor()}\n")
report("model", "seconds", "test macro F1", "test macro AP")
started = time.perf_counter()
fitted = fusion.Auto().fit_rows(task, rows["train"], rows["dev"]).fitted
row("auto", seconds := time.perf_counter() - started, fitted.outputs(rows["test"].x), fitted.cuts)
with tempfile.TemporaryDirectory() as scratch:
    arrays = {f"{split}_x": np.hstack([one.x.values(name) for name in INPUTS]) for split, one in rows.items()}
    np.savez(f"{scratch}/rows.npz", **arrays, train_y=rows["train"].y, dev_y=rows["dev"].y)
    for times in arguments.times:
        run = timed(
            arguments.python,
            PEERS / "autogluon_labels.py",
            "rows.npz",
            str(times * seconds),
            "out.npz",
            cwd=scratch,
        )
        found = np.load(f"{scratch}/out.npz")
        dev, test = (np.nan_to_num(found[split]).astype(float) for split in ("dev", "test"))
        name = f"AutoGluon, given {times:g}× that; labels it skipped: {np.isnan(found['dev'][0]).sum()}"
        row(name, run.seconds, test, thresholds.tune(task, dev, rows["dev"].y, calibrated=False))
