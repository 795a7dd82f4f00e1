"""What int8 costs in macro F1, beside what its check sees. The check is lifted, to show all."""

import argparse
from pathlib import Path

import numpy as np
import tomlkit

import fusion
import store
from benchmarks.harness import MODELS, processor, report
from fusion.metrics import METRICS, Scored, score
from fusion.stored import Examples
from pipelines import project
from pipelines.runtime import fidelity, quantization
from pipelines.steps import steps_of
from pipelines.steps.freshness import bring_up_to_date

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the folder of sample data")
parser.add_argument("folder", type=Path, help="a project folder, which may have the faithful vectors already")
parser.add_argument("models", nargs="+", choices=MODELS)
arguments = parser.parse_args()
arguments.folder.mkdir(exist_ok=True)
least, quantization.LEAST_COSINE = quantization.LEAST_COSINE, -1


def f1(films, name):
    """Of logistic regression with tuned thresholds, on dev and on test."""
    examples = Examples.load(films, [name], ["genres"])
    model = fusion.Logistic().fit_rows(examples.task, examples.rows("train"), examples.rows("dev"))
    for rows in map(examples.rows, ("dev", "test")):
        outputs = model.fitted.outputs(rows.x)
        yield score(
            METRICS["f1_macro"],
            Scored("multilabel", rows.y, outputs, examples.task.decide(outputs, model.fitted.cuts)),
        )


print(f"On {processor()}\n")
report(
    "model",
    "mean / worst cosine",
    "centred",
    "the check",
    "dev F1, faithful",
    "change",
    "test F1, faithful",
    "change",
)
for title in arguments.models:
    encoder, column, model = MODELS[title]
    settings = {"dataset": "movies", "column": column, "encoder": encoder, "model": model}
    names = [f"{title}_faithful", f"{title}_int8"]
    movies = {
        "path": str(arguments.data.resolve() / "movies/movies.csv"),
        "id": "imdb_id",
        "labels": "genres",
    }
    embeddings = dict(zip(names, [settings, settings | {"precision": "int8"}], strict=True))
    (arguments.folder / project.FILE).write_text(
        tomlkit.dumps({"datasets": {"movies": movies}, "embeddings": embeddings})
    )
    for step in steps_of(project.load(arguments.folder)).values():
        bring_up_to_date(step)
    films = store.open(arguments.folder)
    exact, quick = map(films.matrix, names)
    plain, centred = (
        fidelity.cosines(exact, quick),
        fidelity.cosines(exact - exact.mean(0), quick - quick.mean(0)).mean(),
    )
    before, after = (np.array(list(f1(films, name))) for name in names)
    scores = [
        cell for old, new in zip(before, after, strict=True) for cell in (f"{old:.3f}", f"{new - old:+.3f}")
    ]
    report(
        title,
        f"{plain.mean():.4f} / {plain.min():.3f}",
        f"{centred:.3f}",
        "passes" if centred >= least else "refuses",
        *scores,
    )
