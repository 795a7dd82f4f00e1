"""A table to stored vectors, as whole commands, beside sentence-transformers and timm."""

import sys

import numpy as np

import store
from benchmarks.harness import BERT, PEERS, REELFUSE, RESNET, bench, report, timed
from pipelines.encoders import weights
from pipelines.runtime.fidelity import cosines

WORK = {"plots": ("sentence-transformers", BERT), "posters": ("timm", RESNET)}

with bench(__doc__) as b:
    ids = [film["imdb_id"] for film in b.films]
    report("work", "command", "seconds", "rows/s", "ratio", "mean / worst cosine", "peak MB")
    for work, (peer, model) in WORK.items():
        weights.resolve(model, None, b.scratch, {}).folder()  # No download is timed.
        folder = b.project(f"{work}-peer")
        script = PEERS / f"{work}.py"
        theirs = timed(sys.executable, script, "movies.csv", model, "out.npy", cwd=folder)
        expected = np.load(folder / "out.npy")
        report(
            work,
            peer,
            f"{theirs.seconds:.1f}",
            f"{len(ids) / theirs.seconds:.1f}",
            "1",
            "",
            f"{theirs.peak_mb:,.0f}",
        )

        for state in ("first use of the model", "graph cached"):
            folder = b.project(f"{work}-{state}")
            ours = timed(REELFUSE, "run", work, cwd=folder)
            similar = cosines(store.open(folder).matrix(work, ids), expected)
            report(
                work,
                f"reelfuse, {state}",
                f"{ours.seconds:.1f}",
                f"{len(ids) / ours.seconds:.1f}",
                f"{theirs.seconds / ours.seconds:.2f}×",
                f"{similar.mean():.5f} / {similar.min():.5f}",
                f"{ours.peak_mb:,.0f}",
            )
