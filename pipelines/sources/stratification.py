"""Iterative stratification (Sechidis, Tsoumakas and Vlahavas, 2011), for groups of rows."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

from store.hashing import hash_values

ROWS = None
"""Counted like a label that every row has. Being the commonest, it evens out the sizes last."""

Unit = Counter[Hashable]


def stratify(
    units: Mapping[str, Unit], settled: Mapping[str, int], ratios: Sequence[float], seed: int
) -> dict[str, int]:
    """Give each unit the index of a split, so that each label is shared out by `ratios`.

    A unit is the label counts of rows that stay together. Those in `settled` keep their split, and the
    rest make up for any imbalance among them. The order of `units` does not matter.
    """
    totals: Unit = Counter()
    for counts in units.values():
        totals.update(counts)
    wanted = {label: [total * ratio for ratio in ratios] for label, total in totals.items()}
    splits: dict[str, int] = {}

    def place(key: str, split: int) -> None:
        splits[key] = split
        for label, count in units[key].items():
            wanted[label][split] -= count

    waiting: dict[Hashable, list[str]] = defaultdict(list)
    for key in sorted(units, key=lambda key: (-units[key][ROWS], hash_values(seed, key))):
        if key in settled:
            place(key, settled[key])
        else:
            for label in units[key]:
                waiting[label].append(key)

    choices = [split for split, ratio in enumerate(ratios) if ratio]
    chance = random.Random(seed)
    for label in sorted(waiting, key=lambda label: (label is ROWS, totals[label], repr(label))):
        for key in waiting[label]:
            if key not in splits:
                # As a share of the split, so that a small split is not left with only the last rows.
                need = {s: (wanted[label][s] - 0.5) / ratios[s] for s in choices}
                best = max(
                    choices, key=lambda s: (round(need[s], 6), wanted[ROWS][s] / ratios[s], chance.random())
                )
                place(key, best)
    return splits
