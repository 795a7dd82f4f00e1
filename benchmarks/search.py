"""A 25-trial GMU search at MM-IMDb's size, as whole commands, beside a plain PyTorch loop.

The rows are the sample films' BERT (cut to 300 values) and VGG-16 vectors, repeated with noise.
The peer gets the very options that our search in the paper's ranges drew.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import store
from benchmarks.harness import PEERS, REELFUSE, processor, report, timed
from fusion.stored import Examples
from pipelines.films.multibench import SIZES

TRIALS = 25
PROJECT = """
[datasets.rows]
path = "rows.csv"
labels = "y"
[embeddings]
text = { dataset = "rows", encoder = "import", path = "all.npz", vectors = "text" }
image = { dataset = "rows", encoder = "import", path = "all.npz", vectors = "image" }
[experiments.search]
inputs = ["text", "image"]
target = "y"
models = ["gmu"]
defaults = { epochs = 30, patience = 3 }
options = { gmu = { OPTIONS }, single = { head = "logistic", epochs = 1 } }
"""
SEARCHES = {
    "the paper's model and ranges": 'search = "paper", layers = 2, balance = 0, input_dropout = 0, '
    "averaging = false",
    "our defaults and ranges": f"search = {TRIALS}",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="that of `benchmarks.studies`, after its part `paper`")
examples = Examples.load(store.open(parser.parse_args().folder), ["plot_bert", "poster_vgg"], ["genres"])
print(f"On {processor()}\n")
with tempfile.TemporaryDirectory() as scratch:
    folder, chance, arrays, lines = Path(scratch), np.random.default_rng(0), {}, ["id,split,y"]
    for split, size in SIZES.items():
        rows = examples.rows(split)
        rows = rows.take(np.resize(np.arange(len(rows)), size))
        for name, values in (
            ("text", rows.x.values("plot_bert")[:, :300]),
            ("image", rows.x.values("poster_vgg")),
        ):
            arrays[f"{split}_{name}"] = values + 0.5 * values.std(0) * chance.standard_normal(
                values.shape, np.float32
            )
        arrays[f"{split}_y"] = rows.y.astype(np.float32)
        lines += [
            f"{len(lines) + n},{split},{'|'.join(f'g{c}' for c in np.flatnonzero(y))}"
            for n, y in enumerate(rows.y)
        ]
    np.savez(folder / "rows.npz", **arrays)
    whole = {
        name: np.concatenate([arrays[f"{split}_{name}"] for split in SIZES]) for name in ("text", "image")
    }
    np.savez(folder / "all.npz", ids=np.arange(1, len(lines)), **whole)
    (folder / "rows.csv").write_text("\n".join(lines))

    def searched(options):
        """The whole command, in a store that has the vectors and no trials."""
        shutil.rmtree(folder / "data", ignore_errors=True)
        (folder / "reelfuse.toml").write_text(PROJECT.replace("OPTIONS", options))
        subprocess.run([REELFUSE, "run", "text", "image"], cwd=folder, check=True, capture_output=True)
        run = timed(REELFUSE, "run", cwd=folder)
        [trials] = store.open(folder).manifest.searches.values()
        return run, trials

    found = {name: searched(options) for name, options in SEARCHES.items()}
    drawn = json.dumps([trial.options for trial in next(iter(found.values()))[1]])
    theirs = timed(sys.executable, PEERS / "searching.py", "rows.npz", drawn, cwd=folder)
    best = max(float(line.split()[1]) for line in theirs.output.splitlines())
    for number, trial in enumerate(found["our defaults and ranges"][1], 1):
        if (trial.score or 0) >= best:
            found["our defaults, as far as the peer's score"] = searched(f"search = {number}")
            break

    report("search", "trials", "seconds", "best dev macro AP", "ratio")
    report("plain PyTorch", TRIALS, f"{theirs.seconds:.0f}", f"{best:.4f}", "")
    for name, (run, trials) in found.items():
        score, ratio = max(trial.score or 0 for trial in trials), theirs.seconds / run.seconds
        report(f"reelfuse, {name}", len(trials), f"{run.seconds:.0f}", f"{score:.4f}", f"{ratio:.1f}×")
