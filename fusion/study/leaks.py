"""Two ways in which a score comes out too high: items that are in two splits, and an input that tells."""

from typing import NamedTuple

import numpy as np

from fusion import stored
from fusion.inputs import Inputs
from fusion.scaling import Scaling, unit_rows
from store import Store
from store.quoting import identifier

# After standardizing, since the raw vectors of most models all point much the same way.
SAME_ITEM = 0.97
SAMPLE = 2000
# Unrelated rows do have the same few numbers, or the same neighbours in a graph.
LEAST_WIDTH = 64
NOT_CONTENT = ("tabular", "cleora", "sum", "mean", "pixels", "paint", "fused")
PERFECT = 0.995
LEAST_ROWS = 30


class Duplicates(NamedTuple):
    input: str
    looked_at: int
    pairs: list[tuple[str, str]]
    """A dev or test id, and the train id that it nearly equals."""

    def __str__(self) -> str:
        later, train = self.pairs[0]
        return (
            f"{len(self.pairs):,} of {self.looked_at:,} dev and test rows nearly equal a train row in "
            f"{self.input}, as '{later}' does '{train}'"
        )


def near_duplicates(store: Store, dataset: str, inputs: list[str]) -> list[Duplicates]:
    """A sample of the dev and test rows, against every train row."""
    manifest, found = store.manifest, []
    rows = store.sql(
        f"SELECT id, split FROM {identifier(dataset)} WHERE split NOT NULL ORDER BY hash(id)"
    ).fetchall()
    for name in inputs:
        embedding = manifest.embeddings[name]
        vectors = manifest.vectors[embedding.fingerprint]
        if vectors.form.width < LEAST_WIDTH or vectors.encoder["encoder"] in NOT_CONTENT:
            continue
        have = set(store.ids(name))
        train = sorted(one for one, split in rows if split == "train" and one in have)
        later = [one for one, split in rows if split != "train" and one in have][:SAMPLE]
        if len(train) >= LEAST_ROWS and later and (pairs := _close_pairs(store, name, train, later)):
            found.append(Duplicates(name, len(later), pairs))
    return found


def _close_pairs(store: Store, name: str, train: list[str], later: list[str]) -> list[tuple[str, str]]:
    x = stored.inputs(store, {name: store.manifest.embeddings[name]}, train + later)
    known = x.take(slice(len(train)))
    scaling = Scaling.fit(known)

    def unit(some: Inputs) -> np.ndarray:
        [values] = scaling.apply(some)
        return unit_rows(values)

    asked = unit(x.take(slice(len(train), None)))
    nearest: dict[str, str] = {}
    for start in range(0, len(train), SAMPLE):
        close = unit(known.take(slice(start, start + SAMPLE))) @ asked.T > SAME_ITEM
        nearest |= {later[column]: train[start + row] for row, column in zip(*close.nonzero(), strict=True)}
    return sorted(nearest.items())


def giveaways(store: Store, experiment: str) -> list[str]:
    """Inputs that alone rank the dev rows all but perfectly, for the whole target or for a common label."""
    query = f"""
        WITH counts AS (
            SELECT label, count(DISTINCT id) FILTER (truth = 1) AS have, count(DISTINCT id) AS rows
            FROM predictions WHERE experiment = $1 AND split = 'dev' AND model = 'single' GROUP BY label
        )
        SELECT inputs, label, metric, avg(value) AS value FROM metrics LEFT JOIN counts USING (label)
        WHERE experiment = $1 AND split = 'dev' AND model = 'single' AND fold IS NULL
            AND (SELECT max(rows) FROM counts) >= {LEAST_ROWS}
            AND (metric IN ('auc_macro', 'spearman')
                OR metric = 'ap' AND least(have, rows - have) >= {LEAST_ROWS})
        GROUP BY 1, 2, 3 HAVING avg(value) >= {PERFECT}
        QUALIFY row_number() OVER (PARTITION BY inputs ORDER BY label NULLS FIRST) = 1 ORDER BY inputs
    """
    return [
        f"{name} alone gives {f'the label {label!r}' if label else 'the target'} away "
        f"({metric} {value:.3f} on dev)"
        for name, label, metric, value in store.sql(query, [experiment]).fetchall()
    ]
