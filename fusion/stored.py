"""A store's embeddings and target as rows for a model. What would crowd memory is mapped from disk."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fusion import folds
from fusion.inputs import Inputs, Rows, Source
from fusion.tasks import Kind, Matrix, Task
from store import ReelfuseError, Store
from store.errors import choices
from store.manifest import Index
from store.quoting import identifier

IN_MEMORY_BYTES = 2**30
"""Of all of an experiment's dense vectors."""


@dataclass(frozen=True)
class Examples:
    """The rows that have a split, a target and at least one input, by id, so that a table's order is moot."""

    task: Task
    ids: Matrix
    splits: Matrix
    groups: Matrix
    targets: list[Any]
    x: Inputs

    @classmethod
    def load(
        cls, store: Store, names: list[str], target: str, kind: Kind | None = None, group: str | None = None
    ) -> "Examples":
        """Without dev rows, a tenth of the train rows are taken for those."""
        embeddings = {name: store.manifest.embedding(name) for name in names}
        datasets = {embedding.dataset for embedding in embeddings.values()}
        if len(datasets) != 1:
            raise ReelfuseError(f"The inputs must be embeddings of one dataset, not of {sorted(datasets)}.")
        embedded = {one for name in names for one in store.ids(name)}
        dataset = datasets.pop()
        rows = [row for row in _targets(store, dataset, target, group) if row[0] in embedded]
        if not (train := [y for _, split, _, y in rows if split == "train"]):
            raise ReelfuseError(f"No train row of '{dataset}' has both a value in '{target}' and an input.")
        ids, splits, groups, targets = map(list, zip(*rows, strict=True))
        found = cls(
            Task.infer(train, kind),
            np.array(ids, object),
            np.array(splits, object),
            np.unique(np.array(groups, object), return_inverse=True)[1],
            targets,
            inputs(store, embeddings, ids),
        )
        if parted := _parted(groups, splits):
            raise ReelfuseError(
                f"The {parted} is in more than one split, so a model could learn it by heart. "
                f'Set group = "{group}" in the dataset, where it decides the split.'
            )
        if "dev" not in splits:
            held = folds.held_out(found.task, found.rows("train"), seed=0)
            found.splits[np.flatnonzero(found.splits == "train")[held]] = "dev"
        return found

    def rows(self, split: str, task: Task | None = None) -> Rows:
        chosen = self.splits == split
        return Rows(
            self.x.take(chosen), (task or self.task).encode(self.targets_of(split)), self.groups[chosen]
        )

    def targets_of(self, split: str) -> list[Any]:
        return [self.targets[row] for row in np.flatnonzero(self.splits == split)]

    def holding_out(self, held: Matrix) -> "Examples":
        """With these of the train rows as the split `held_out`, and no test rows."""
        splits = np.where(self.splits == "test", "", self.splits)
        splits[np.flatnonzero(splits == "train")[held]] = "held_out"
        return replace(self, splits=splits)


def _parted(groups: list[str], splits: list[str]) -> str | None:
    first: dict[str, str] = {}
    return next(
        (one for one, split in zip(groups, splits, strict=True) if first.setdefault(one, split) != split),
        None,
    )


def inputs(store: Store, embeddings: Mapping[str, Index], ids: Sequence[str]) -> Inputs:
    """A sequence counts as its mean."""
    manifest = store.manifest
    forms = {name: manifest.vectors[index.fingerprint].form for name, index in embeddings.items()}
    size = 4 * len(ids) * sum(form.width for form in forms.values() if form.kind != "sparse")
    distinct, rows = np.unique(np.array(ids, object), return_inverse=True)
    row_of, sources = {one: row for row, one in enumerate(distinct)}, {}
    for name, index in embeddings.items():
        form, have = forms[name], sorted(row_of.keys() & store.ids(index))
        present = np.zeros(len(distinct), bool)
        present[[row_of[one] for one in have]] = True
        if form.kind in ("tokens", "pixels"):
            raise ReelfuseError(f"Input '{name}' holds {form.kind}, and the models take vectors.")
        if form.kind == "sparse":
            values = store.matrix(index, have)
            values.resize(len(have) + 1, form.width)
            values = values[np.where(present, np.cumsum(present) - 1, len(have))]
        else:
            values = _zeros(store, (len(distinct), form.width), on_disk=size > IN_MEMORY_BYTES)
            for some, batch in store.batches(index, have):
                vectors = batch if form.kind == "dense" else [steps.mean(0) for steps in batch]
                values[[row_of[one] for one in some]] = vectors
        sources[name] = Source(values, present)
    return Inputs(sources, rows)


def _zeros(store: Store, shape: tuple[int, int], on_disk: bool) -> Matrix:
    if not on_disk:
        return np.zeros(shape, np.float32)
    # Beside the store, since the system's temporary folder may itself be in memory. The file has no name.
    with tempfile.TemporaryFile(dir=store.root) as file:
        return np.memmap(file, np.float32, "w+", shape=shape)


def _targets(store: Store, dataset: str, target: str, group: str | None) -> list[tuple[Any, ...]]:
    """(id, split, group, target)."""
    manifest = store.manifest
    for name in filter(None, [target, group]):
        if not manifest.version_of(f"{dataset}.{name}"):
            columns = manifest.datasets[dataset].columns
            raise ReelfuseError(f"'{dataset}' has no column '{name}'. {choices(name, columns)}")
    column, table = identifier(target), identifier(dataset)
    kind = str(store.sql(f"SELECT {column} FROM {table}").types[0])
    if re.search(r"STRUCT|MAP|UNION|BLOB|\]\[", kind):
        raise ReelfuseError(f"The target '{target}' holds {kind}. It must be labels, classes or amounts.")
    value = column if kind == "BOOLEAN" or kind.endswith(("INT", "INTEGER")) else f"{column}::VARCHAR"
    if kind.endswith("]"):
        value = f"[one FOR one IN {column}::VARCHAR[] IF one NOT NULL]"
    elif kind.startswith(("FLOAT", "DOUBLE", "DECIMAL")):
        value = f"{column}::DOUBLE"
    present = f"isfinite({column})" if kind in ("FLOAT", "DOUBLE") else f"{column} NOT NULL"
    together = f"coalesce('group ' || {identifier(group)}::VARCHAR, 'row ' || id)" if group else "id"
    chosen = f"FROM {table} WHERE {present} AND split NOT NULL ORDER BY id"
    return store.sql(f"SELECT id, split, {together}, {value} {chosen}").fetchall()
