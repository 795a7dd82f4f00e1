"""Encoder `tabular`: a row's numbers, categories, lists and dates as one vector."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from pydantic import PositiveInt

from pipelines.encoders.encoder import Fitted, Rows, Takes
from pipelines.runtime.session import Item, Results
from store import ReelfuseError
from store.states import State

YEAR_SECONDS = 365.2425 * 86_400
AMOUNT = r"[-+$€£]?\d[\d .,/:-]*(%| \w+)?"
OTHER, MISSING = "(other)", "(missing)"


class Tabular(Fitted):
    name = "tabular"

    categories: tuple[str, ...] = ()
    """Columns of numbers that are codes, not amounts."""
    min_rows: PositiveInt = 2
    """A category that fewer train rows have counts as "other"."""
    max_categories: PositiveInt = 100
    """Of each column."""

    @property
    def takes(self) -> Takes:
        return "values"

    def fit(self, train: Rows) -> State:
        columns: dict[str, bool] = {}  # Whether some train row lacks each.
        amounts: dict[str, list[float]] = defaultdict(list)
        classes: dict[str, Counter[str]] = defaultdict(Counter)
        for row in map(json.loads, train()):
            facts = list(self._facts(row))
            filled = {column for column, _, _ in facts}
            columns = {column: columns.get(column) or column not in filled for column in row}
            for column, name, value in facts:
                if isinstance(value, str):
                    classes[column][value] += 1
                else:
                    amounts[name].append(value)
        for name in {one.lower() for one in self.categories} - {one.lower() for one in columns}:
            raise ReelfuseError(f"`categories` names '{name}', which `column` does not.")
        for name in columns.keys() - classes.keys() - amounts.keys():
            raise ReelfuseError(f"Column '{name}' is blank in every train row.")
        features = list(amounts)
        for column, counts in classes.items():
            features += [f"{column} = {one}" for one in [*self._common(column, counts), OTHER]]
        return {
            "features": features + [f"{column} {MISSING}" for column, lacking in columns.items() if lacking],
            "means": np.array([np.mean(values) for values in amounts.values()]),
            "scales": np.array([np.std(values) if np.ptp(values) else 1 for values in amounts.values()]),
        }

    def encode(self, state: State, items: Iterable[Item]) -> Results:
        places = {name: place for place, name in enumerate(state["features"])}
        for key, text in items:
            row, vector = json.loads(text), np.zeros(len(places), np.float32)
            missing = set(row)
            for column, name, value in self._facts(row):
                missing.discard(column)
                if isinstance(value, str):
                    vector[places.get(f"{column} = {value}", places[f"{column} = {OTHER}"])] = 1
                else:
                    place = places[name]
                    vector[place] = (value - state["means"][place]) / state["scales"][place]
            vector[[places[flag] for column in missing if (flag := f"{column} {MISSING}") in places]] = 1
            yield key, vector

    def _facts(self, row: dict[str, Any]) -> Iterator[tuple[str, str, str | float]]:
        """A row's categories and amounts, each with its column and the amount's name."""
        coded = {name.lower() for name in self.categories}
        for column, value in row.items():
            if isinstance(value, dict) and value["epoch"] is not None:
                years = value["epoch"] / YEAR_SECONDS
                yield column, column, years
                yield column, f"{column} (sine of the season)", math.sin(2 * math.pi * years)
                yield column, f"{column} (cosine of the season)", math.cos(2 * math.pi * years)
            elif isinstance(value, int | float) and column.lower() not in coded:
                if math.isfinite(value):
                    yield column, column, float(value)
            elif not isinstance(value, dict):
                listed = [one for one in (value if isinstance(value, list) else [value]) if one is not None]
                names = dict.fromkeys(str(one).strip().casefold() for one in listed)
                yield from ((column, column, name) for name in names if name)

    def _common(self, column: str, counts: Counter[str]) -> list[str]:
        ranked = sorted(counts, key=lambda name: (-counts[name], name))
        common = [name for name in ranked if counts[name] >= self.min_rows and name != OTHER]
        amounts = sum(count for name, count in counts.items() if re.fullmatch(AMOUNT, name))
        if amounts > 0.8 * counts.total() and column.lower() not in map(str.lower, self.categories):
            raise ReelfuseError(
                f"Column '{column}' looks like amounts or dates ('{ranked[0]}'), but some cell of it is not "
                "a plain number, or a date such as 2024-02-01. Mend those, or name it in `categories`."
            )
        if not common:
            raise ReelfuseError(
                f"No value of column '{column}' is in {self.min_rows} train rows. Is it free text?"
            )
        return common[: self.max_categories]
