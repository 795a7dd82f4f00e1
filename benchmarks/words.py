"""Mean word vectors of 260,000 plots, as whole commands, beside a gensim loop."""

import csv
import random
import re
import sys

import numpy as np
from gensim.models import KeyedVectors

import store
from benchmarks.harness import PEERS, REELFUSE, data_bench, report, timed
from pipelines.runtime.fidelity import cosines

PLOTS, WORDS, WIDTH = 260_000, 3_000_000, 300
PROJECT = """
[datasets.movies]
path = "../plots.csv"
[embeddings.means]
dataset = "movies"
column = "plot"
encoder = "word2vec"
model = "../vectors.bin"
lowercase = true
"""

with data_bench(__doc__) as (data, scratch):
    # Each plot is real sentences, drawn until it is as long as MM-IMDb's average of 92 words.
    text = (data / "mmimdb/val_text.csv").read_text(encoding="utf-8")
    sentences = [one.split() for one in re.findall(r"[A-Z][^.\n]{20,300}\.", text)]
    chance = random.Random(0)
    with (scratch / "plots.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", "split", "plot"])
        for number in range(PLOTS):
            plot = []
            while len(plot) < 80:
                plot += chance.choice(sentences)
            table.writerow([number, "train", " ".join(plot)])

    # Synthetic vectors, as many as Google's file has, with nine in ten of the plots' words among them.
    known = [word for word in sorted(set(re.findall(r"\w+", text.lower()))) if chance.random() < 0.9]
    words = known + [f"filler_{number}" for number in range(WORDS - len(known))]
    chance.shuffle(words)
    vectors = KeyedVectors(WIDTH)
    vectors.index_to_key, vectors.key_to_index = words, {word: row for row, word in enumerate(words)}
    vectors.vectors = np.random.default_rng(0).standard_normal((WORDS, WIDTH), np.float32)
    vectors.save_word2vec_format(scratch / "vectors.bin", binary=True)
    vectors.save(str(scratch / "vectors.kv"))
    del vectors

    peers = {
        name: timed(sys.executable, PEERS / "word_means.py", "plots.csv", name, "out.npy", cwd=scratch)
        for name in ("vectors.bin", "vectors.kv")
    }
    report("command", "seconds", "to the .bin loop", "to the mapped loop", "worst cosine", "peak MB")
    for name, run in peers.items():
        report(f"gensim, {name}", f"{run.seconds:.1f}", "", "", "", f"{run.peak_mb:,.0f}")
    for state in ("first use", "converted"):
        (folder := scratch / state).mkdir()
        (folder / "reelfuse.toml").write_text(PROJECT)
        run = timed(REELFUSE, "run", cwd=folder)
        similar = cosines(
            store.open(folder).matrix("means", map(str, range(PLOTS))), np.load(scratch / "out.npy")
        )
        ratios = [f"{peer.seconds / run.seconds:.1f}×" for peer in peers.values()]
        report(
            f"reelfuse, {state}", f"{run.seconds:.1f}", *ratios, f"{similar.min():.6f}", f"{run.peak_mb:,.0f}"
        )
