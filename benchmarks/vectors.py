"""Loading synthetic vectors and finding their top 10, beside pandas, DuckDB and LanceDB. Best of 3."""

import argparse
import json
import timeit

import duckdb
import numpy as np

import store
from benchmarks.harness import PEERS, REELFUSE, peer_python, report, scratch, timed
from store import neighbours

PROJECT = """
[datasets.items]
path = "items.csv"
[embeddings.vectors]
dataset = "items"
encoder = "import"
path = "vectors.npy"
ids = "ids.txt"
"""
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=260_000)
parser.add_argument("--index", action="store_true", help="also build the approximate index")
arguments = parser.parse_args()


def best(work):
    return min(timeit.repeat(work, number=1, repeat=3))


with scratch() as folder:
    # Like a text model's, they vary mostly along a few dozen axes.
    chance, rows = np.random.default_rng(0), arguments.rows
    axes = (chance.normal(size=(128, 768)) / np.arange(1, 129)[:, None] ** 0.5).astype(np.float32)
    np.save(folder / "vectors.npy", vectors := chance.standard_normal((rows, 128), np.float32) @ axes)
    query = vectors[7].copy()
    del vectors
    (folder / "ids.txt").write_text("".join(f"{n}\n" for n in range(rows)))
    (folder / "items.csv").write_text("id,split\n" + "".join(f"{n},train\n" for n in range(rows)))
    (folder / "reelfuse.toml").write_text(PROJECT)
    timed(REELFUSE, "run", cwd=folder)
    output = timed(peer_python(), PEERS / "vectors.py", "vectors.npy", cwd=folder).output
    theirs, items = (
        json.loads(next(line for line in output.splitlines() if line.startswith("{"))),
        store.open(folder),
    )
    top = f"SELECT id FROM nearest('vectors', {query.tolist()})"
    shell = duckdb.connect(folder / "data/catalog.duckdb", read_only=True)
    assert [one for (one,) in shell.sql(top).fetchall()] == theirs["ids"]

    def load():
        return items.matrix("vectors").sum()

    first = timeit.timeit(load, number=1)
    assert neighbours.nearest(items, {"vectors": query})["id"].to_pylist() == theirs["ids"]
    loading, python = best(load), best(lambda: neighbours.nearest(items, {"vectors": query}))
    report("work", "reelfuse, ms", "peer", "its ms", "ratio")
    for work, ours, peer in [
        ("the first load, which writes the cache", first, "pandas"),
        ("load and sum", loading, "pandas"),
        ("load and sum", loading, "lance load"),
        ("top 10 in the catalog", best(lambda: shell.sql(top).fetchall()), "duckdb"),
        ("top 10 in `store.sql`", best(lambda: items.sql(top).fetchall()), "duckdb"),
        ("top 10 in Python", python, "lance top"),
    ]:
        report(
            work, f"{1000 * ours:,.0f}", peer, f"{1000 * theirs[peer]:,.0f}", f"{theirs[peer] / ours:.1f}×"
        )
    if arguments.index:
        (folder / "reelfuse.toml").write_text(f"{PROJECT}index = true")
        seconds, index = (
            timed(REELFUSE, "run", cwd=folder).seconds,
            items.manifest.embeddings["vectors"].approximate,
        )
        quick = best(lambda: neighbours.nearest(items, {"vectors": query}))
        print(f"\nIndex: built in {seconds:.0f} s, asked in {1000 * quick:.0f} ms, recall {index.recall}")
