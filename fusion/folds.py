"""Cutting train rows into folds, with groups kept whole and rare labels shared out."""

import numpy as np

from fusion.inputs import Rows
from fusion.tasks import Matrix, Task
from store import ReelfuseError

HELD_OUT_FOLDS = 10


def assign(task: Task, rows: Rows, count: int, seed: int) -> Matrix:
    """Each row's fold. Groups are sorted by size and by their rarest label or amount, and dealt in turn."""
    _, group_of, sizes = np.unique(rows.groups, return_inverse=True, return_counts=True)
    if len(sizes) < count:
        raise ReelfuseError(f"{count} folds need as many train rows or groups, and there are {len(sizes)}.")
    rarity = rows.y.sum(0).argsort().argsort()
    stratum = rows.y[:, 0] if task.kind == "regression" else np.where(rows.y, rarity, np.inf).min(1)
    strata = np.full(len(sizes), np.inf)
    np.minimum.at(strata, group_of, stratum)
    chance = np.random.default_rng(seed)
    order = np.lexsort([chance.random(len(sizes)), strata, -sizes])
    rounds = np.tile(np.arange(count), (-(-len(sizes) // count), 1))
    folds = np.empty(len(sizes), int)
    folds[order] = chance.permuted(rounds, axis=1).ravel()[: len(sizes)]
    return folds[group_of]


def up_to(task: Task, rows: Rows, count: int, seed: int) -> Matrix:
    """Like `assign`, with fewer folds where there are too few groups for `count`."""
    return assign(task, rows, max(2, min(count, len(np.unique(rows.groups)))), seed)


def held_out(task: Task, rows: Rows, seed: int) -> Matrix:
    """Which rows stand in for dev rows when there are none: about a tenth."""
    return up_to(task, rows, HELD_OUT_FOLDS, seed) == 0
