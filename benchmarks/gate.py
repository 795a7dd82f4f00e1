"""The GMU paper's synthetic experiment: one gated unit against logistic regression, over 1,000 trials."""

import argparse
import tomllib
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

import fusion
from benchmarks.harness import report
from pipelines.recipes import recipe
from pipelines.sources.gate import sample

OPTIONS = tomllib.loads(recipe("gate"))["experiments"]["gate"]["options"]["gmu"]
TRAIN = 400


def trial(seed: int) -> tuple[float, float, float]:
    """Both accuracies on 400 new rows, and the gate's correlation with the switch there."""
    drawn = sample(seed, TRAIN, dimensions=2)
    x, y = [drawn.visual, drawn.text], drawn.classes
    train, test = ([one[rows] for one in x] for rows in (slice(TRAIN), slice(TRAIN, None)))
    unit = fusion.GMU(**OPTIONS, seed=seed).fit(train, y[:TRAIN])
    plain = LogisticRegression().fit(np.hstack(train), y[:TRAIN])
    correlation = np.corrcoef(unit.shares(test)[:, 0], drawn.switch[TRAIN:])[0, 1]
    return np.mean(unit.predict(test) == y[TRAIN:]), plain.score(np.hstack(test), y[TRAIN:]), correlation


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first trial's seed")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(initializer=torch.set_num_threads, initargs=[1]) as pool:
        seeds = range(arguments.first, arguments.first + arguments.trials)
        ours, theirs, correlations = np.array(list(pool.map(trial, seeds))).T
    for name, margin in (("exactly", 0), ("within a point", 0.01)):
        gap = (ours - theirs).round(6)
        report(
            f"wins, ties {name}, losses",
            (gap > margin).sum(),
            (abs(gap) <= margin).sum(),
            (gap < -margin).sum(),
        )
    report(
        "mean accuracy of the unit, and of logistic regression", f"{ours.mean():.3f}", f"{theirs.mean():.3f}"
    )
    for name, some in (
        ("all trials", correlations),
        ("the unit's wins by over a point", correlations[ours > theirs + 0.01]),
    ):
        report(f"the gate's correlation in {name}: quartiles", *np.percentile(some, [25, 50, 75]).round(2))
