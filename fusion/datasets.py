"""A store's rows as a torch Dataset, for a training loop of the user's own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset, default_collate

from fusion.scaling import dense
from fusion.stored import Examples
from fusion.tasks import Kind
from store import ReelfuseError, Store
from store.errors import choices

SPLITS = ("train", "dev", "test")


class StoreDataset(Dataset[dict[str, Any]]):
    """An item has `id`, `x` and `present` by input, and `y`, which has a column for each of `labels`.

    A missing vector or picture is zeros, and a missing sequence has no steps.
    """

    def __init__(
        self,
        store: Store,
        inputs: Sequence[str],
        target: str | Sequence[str],
        split: str,
        task: Kind | None = None,
    ) -> None:
        if split not in SPLITS:
            raise ReelfuseError(f"There is no split '{split}'. {choices(split, SPLITS)}")
        examples = Examples.load(
            store, list(inputs), [target] if isinstance(target, str) else list(target), task
        )
        self.labels, self._ids = examples.task.labels, examples.ids[examples.splits == split]
        self._rows = examples.rows(split)
        x = self._rows.x
        self._wholes = {name: x.wholes(name) for name, source in x.sources.items() if source.wholes}

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, row: int) -> dict[str, Any]:
        one, x = self._rows.x.take(np.array([row])), {}
        for name, source in one.sources.items():
            values = self._wholes[name].steps(one.rows) if source.wholes else dense(one.values(name))[0]
            x[name] = torch.tensor(values.sum(0, np.uint8) if source.kind == "pixels" else values)
        present = dict(zip(x, one.present[0].tolist(), strict=True))
        return {
            "id": self._ids[row],
            "x": x,
            "present": present,
            "y": torch.tensor(self._rows.y[row]).float(),
        }

    def collate(self, items: list[dict[str, Any]]) -> dict[str, Any]:
        """For a DataLoader's `collate_fn`, if an input has steps: pads those, and adds their `lengths`."""
        batch = default_collate([{key: value for key, value in item.items() if key != "x"} for item in items])
        x = {name: [item["x"][name] for item in items] for name in items[0]["x"]}
        stepped = [name for name in x if self._rows.x.sources[name].kind in ("sequence", "tokens")]
        lengths = {name: torch.tensor(list(map(len, x[name]))) for name in stepped}
        return batch | {
            "x": {name: pad_sequence(rows, batch_first=True) for name, rows in x.items()},
            "lengths": lengths,
        }
