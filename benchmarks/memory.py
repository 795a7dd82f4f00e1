"""Peak memory of extraction as the rows grow. Small models, so that ours shows and the runs stay short."""

from itertools import cycle, islice
from pathlib import Path

from benchmarks.harness import REELFUSE, bench, report, timed

MODELS = {"text": "sentence-transformers/all-MiniLM-L6-v2", "image": "timm/resnet18.a1_in1k"}
SIZES = {"plots": [10_000, 40_000, 160_000], "posters": [5_000, 20_000, 40_000]}


def distinct_films(b, work, rows):
    """The films over and over, each with its number added, since equal inputs are encoded only once."""
    films = [
        {**film, "imdb_id": n, "plot": f"{n} {film['plot']}"}
        for n, film in enumerate(islice(cycle(b.films), rows))
    ]
    if work == "posters":
        for film in films:
            copy = b.scratch / f"{film['imdb_id']}.jpg"
            copy.write_bytes(Path(film["poster"]).read_bytes() + str(film["imdb_id"]).encode())
            film["poster"] = str(copy)
    return films


with bench(__doc__) as b:
    timed(REELFUSE, "run", *SIZES, cwd=b.project("compile", b.films[:4], **MODELS))
    report("work", "rows", "peak MB")
    for work, sizes in SIZES.items():
        for rows in sizes:
            folder = b.project(f"{work}-{rows}", distinct_films(b, work, rows), **MODELS)
            timed(REELFUSE, "run", "movies", cwd=folder)
            run = timed(REELFUSE, "run", work, cwd=folder)
            report(work, f"{rows:,}", f"{run.peak_mb:,.0f}")
