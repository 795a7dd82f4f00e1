"""Millions of synthetic texts through word vectors of 8 values: the time and the memory of each step."""

import argparse

import duckdb
import numpy as np

from benchmarks.harness import REELFUSE, report, scratch, timed

PROJECT = """
[datasets.items]
path = "items.parquet"
[embeddings.vectors]
dataset = "items"
column = "text"
encoder = "word2vec"
model = "words.txt"
"""
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
parser.add_argument("--ray", metavar="ADDRESS", help="a cluster that sees this machine's temporary folder")
arguments = parser.parse_args()

with scratch() as folder:
    vectors = np.random.default_rng(0).normal(size=(1000, 8))
    report("rows", "the dataset", "the embedding", "with 1,000 rows more")
    for rows in arguments.rows:
        (project := folder / str(rows)).mkdir()
        (project / "words.txt").write_text(
            "".join(f"w{n} {' '.join(map(str, row))}\n" for n, row in enumerate(vectors))
        )
        engine = f'engine = "ray"\naddress = "{arguments.ray}"\n' * bool(arguments.ray)
        (project / "reelfuse.toml").write_text(engine + PROJECT)
        text, runs = "format('w{} w{} w{}', n % 1000, n // 1000 % 1000, n // 1000000)", []
        for count, names in ((rows, ["items", "vectors"]), (rows + 1000, ["vectors"])):
            query = f"SELECT n AS id, 'train' AS split, {text} AS text FROM range({count}) AS numbers(n)"
            duckdb.sql(query).write_parquet(str(project / "items.parquet"))
            runs += [timed(REELFUSE, "run", name, cwd=project) for name in names]
        assert f"1,000 encoded, {rows:,} reused" in runs[-1].output
        report(f"{rows:,}", *(f"{run.seconds:.0f} s, {run.peak_mb:,.0f} MB" for run in runs))
