"""A 25-trial GMU search at MM-IMDb's size, as whole commands, beside a plain PyTorch loop.

The rows are the sample films' BERT (cut to 300 values) and VGG-16 vectors, repeated with noise.
"""

import argparse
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
examples = Examples.load(store.open(parser.parse_args().folder), ["plot_bert", "poster_vgg"], "genres")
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

    report("search", "seconds", "best dev macro AP", "epochs", "ratio")
    found = {}
    for name, options in SEARCHES.items():
        (folder / "reelfuse.toml").write_text(PROJECT.replace("OPTIONS", options))
        subprocess.run([REELFUSE, "run", "text", "image"], cwd=folder, check=True, capture_output=True)
        run, manifest = timed(REELFUSE, "run", cwd=folder), store.open(folder).manifest
        trials = manifest.searches[manifest.experiments["search"].searches[0]]
        found[name] = (
            run,
            max(trial.score or 0 for trial in trials),
            sum(len(trial.history) for trial in trials),
        )
        print(name, found[name][0].seconds, *found[name][1:], file=sys.stderr, flush=True)
    theirs = timed(sys.executable, PEERS / "searching.py", "rows.npz", str(TRIALS), cwd=folder)
    best = max(float(line.split()[1]) for line in theirs.output.splitlines())
    report("plain PyTorch", f"{theirs.seconds:.0f}", f"{best:.4f}", "", "")
    for name, (run, score, epochs) in found.items():
        report(
            f"reelfuse, {name}",
            f"{run.seconds:.0f}",
            f"{score:.4f}",
            epochs,
            f"{theirs.seconds / run.seconds:.1f}×",
        )
