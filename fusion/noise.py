"""A noisy copy of an input, for the robustness table."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fusion.gathering import Allocate, gathered
from fusion.inputs import Inputs, Source
from fusion.scaling import Scaling
from fusion.tasks import Matrix
from store.entries import Form

ROWS_AT_ONCE = 256


def noisy(train: Inputs, name: str, level: float, seed: int, allocate: Allocate) -> Source:
    """Every row of the input, with Gaussian noise of `level` times the train rows' standard deviation.

    That makes level² / (1 + level²) of the variance noise, so that share of tokens or sparse values is lost.
    """
    source, lost = train.sources[name], level**2 / (1 + level**2)
    form = source.form or Form(kind="sparse" if source.sparse else "dense", shape=[train.widths[name]])
    wholes = source.wholes() if source.wholes else None
    if wholes:
        spread = wholes.sample(train.rows).std(0 if form.kind == "sequence" else None, np.float32)
    else:
        [spread] = Scaling.fit(train.only([name])).scales

    def disturbed(row: Matrix, chance: np.random.Generator) -> Matrix:
        if form.kind == "tokens":
            kept = chance.random(len(row)) >= lost
            return row[kept] if kept.any() else row[:1]
        values = row + level * spread * chance.standard_normal(row.shape, np.float32)
        return values[0].round().clip(0, 255).astype(np.uint8) if form.kind == "pixels" else values

    def batches() -> Iterator[tuple[Matrix, Any]]:
        chance, present = np.random.default_rng(seed), np.flatnonzero(source.present)
        for start in range(0, len(present), ROWS_AT_ONCE):
            rows = present[start : start + ROWS_AT_ONCE]
            if wholes:
                yield rows, [disturbed(row, chance) for row in wholes.each(rows)]
            elif source.sparse:
                block = source.values[rows]
                block.data *= chance.random(len(block.data)) >= lost
                yield rows, block
            else:
                yield rows, disturbed(source.values[rows], chance)

    return gathered(form, len(source.present), batches, allocate)
