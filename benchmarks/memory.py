"""Peak memory of extraction as the rows grow. Small models, so that ours shows and the runs stay short."""

from benchmarks.harness import REELFUSE, bench, report, timed

MODELS = {"text": "sentence-transformers/all-MiniLM-L6-v2", "image": "timm/resnet18.a1_in1k"}
SIZES = {"plots": [10_000, 40_000, 160_000], "posters": [5_000, 20_000, 40_000]}


with bench(__doc__) as b:
    timed(REELFUSE, "run", *SIZES, cwd=b.project("compile", b.films[:4], **MODELS))
    report("work", "rows", "peak MB")
    for work, sizes in SIZES.items():
        for rows in sizes:
            folder = b.project(f"{work}-{rows}", b.repeated(rows, work == "posters"), **MODELS)
            timed(REELFUSE, "run", "movies", cwd=folder)
            run = timed(REELFUSE, "run", work, cwd=folder)
            report(work, f"{rows:,}", f"{run.peak_mb:,.0f}")
