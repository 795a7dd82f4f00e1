"""Each feature through the CLI, Dagster, Python and SQL, at three sizes, with reruns beside Pixeltable.

The encoders are cheap, so that what is timed is everything around them. Each row has a link to a poster.
"""

import csv
import os
import sys
import timeit

import dagster as dg
import numpy as np

import store
from benchmarks.harness import DUCKDB, PEERS, REELFUSE, bench, peer_python, report, timed
from pipelines import prediction, search
from pipelines.assets import definitions
from pipelines.encoders.words import words_of

PROJECT = """
[datasets.movies]
path = "movies.csv"
labels = "genres"
[embeddings]
plots = { dataset = "movies", column = "plot", encoder = "word2vec", model = "words.txt", lowercase = true }
posters = { dataset = "movies", column = "poster", encoder = "pixels", size = [8, 8] }
[experiments.genres]
inputs = ["plots", "posters"]
target = "genres"
models = ["gmu"]
defaults = { epochs = 1, hidden = 64 }
"""


def write(folder, films, rows, edited=False):
    with (folder / "movies.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", "split", "plot", "poster", "genres"])
        for n in range(rows):
            film, note = films[n % len(films)], " again" * (edited and n % 100 == 0)
            split = ["train", "dev", "test"][(n % 10 > 5) + (n % 10 > 6)]
            table.writerow([n, split, f"{film['plot']} {n}{note}", f"posters/{n}.jpg", film["genres"]])


def steps(folder, films, rows):
    """Yields what was done, and its seconds."""

    def cli(*arguments):
        return timed(REELFUSE, *arguments, cwd=folder).seconds

    def quickest(work):
        return min(work() for _ in range(3))

    def python(work):
        return min(timeit.repeat(work, number=1, repeat=2))

    def pixeltable():
        os.environ["PIXELTABLE_HOME"] = str(folder / "pixeltable")
        return timed(peer_python(), PEERS / "syncing.py", "movies.csv", cwd=folder).seconds

    write(folder, films, rows)
    yield "CLI: the plots, first run", cli("run", "plots")
    yield "Pixeltable: the same", pixeltable()
    yield "CLI: the plots, nothing changed", quickest(lambda: cli("run", "plots"))
    yield "Pixeltable: nothing changed", pixeltable()
    yield "CLI: the posters, first run", cli("run", "posters")
    write(folder, films, rows, edited=True)
    yield "CLI: the plots, 1% changed", cli("run", "plots")
    yield "Pixeltable: 1% changed", pixeltable()
    yield "CLI: the experiment, 4 models of 1 epoch", cli("run")
    yield "CLI: everything, nothing changed", quickest(lambda: cli("run"))
    yield "CLI: `status`", quickest(lambda: cli("status"))
    yield "CLI: `sql`, a count", quickest(lambda: cli("sql", "SELECT count(*) FROM plots"))
    yield "CLI: `similar`", quickest(lambda: cli("similar", "7"))
    yield "CLI: `search`", cli("search", "a heist in the rain")
    yield "CLI: `predict`, one item", cli("predict", "genres", "--plot", "A heist in the rain")
    yield "CLI: `export`, vectors", cli("export", "plots")
    yield "CLI: `report`", cli("report")
    job = definitions(folder, "films").resolve_implicit_global_asset_job_def()
    quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
    made = [dg.AssetKey(["films", name]) for name in ("movies", "plots", "posters", "genres")]
    yield (
        "Dagster: materialize all, with the checks",
        timeit.timeit(lambda: job.execute_in_process(quiet, asset_selection=made), number=1),
    )
    yield "Python: `matrix`", python(lambda: store.open(folder).matrix("plots").sum())
    yield "Python: `similar`", python(lambda: search.similar(folder, "7"))
    items = [{"plot": f"{film['plot']} Anew."} for film in films[:100]]
    yield "Python: `predict`, 100 items", python(lambda: prediction.load(folder, "genres").predict(items))
    for what, query in {
        "`neighbours`": "FROM neighbours('plots', '7')",
        "`comparisons`": "FROM comparisons",
    }.items():
        shell = [DUCKDB, "-readonly", "data/catalog.duckdb", query]
        yield (
            f"SQL, in the stock shell: {what}",
            quickest(lambda shell=shell: timed(*shell, cwd=folder).seconds),
        )


with bench(__doc__, ["100", "25959", "259590"]) as b:
    chance, times = np.random.default_rng(0), {}
    words = {word for film in b.films for word in words_of(film["plot"].lower())}
    vectors = "".join(
        f"{word} {' '.join(map(str, chance.normal(size=300).round(2)))}\n" for word in sorted(words)
    )
    for rows in map(int, b.parts):
        (folder := b.scratch / str(rows)).mkdir()
        (folder / "posters").mkdir()
        for n in range(rows):
            (folder / f"posters/{n}.jpg").symlink_to(b.films[n % len(b.films)]["poster"])
        (folder / "words.txt").write_text(vectors, encoding="utf-8")
        (folder / "reelfuse.toml").write_text(PROJECT)
        for what, seconds in steps(folder, b.films, rows):
            times.setdefault(what, []).append(f"{seconds:.2f}")
            print(rows, what, times[what][-1], file=sys.stderr)
    report("seconds", *b.parts)
    for what, each in times.items():
        report(what, *each)
