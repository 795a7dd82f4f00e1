"""A store's embeddings and target as rows for a model. What would crowd memory is mapped from disk."""

import math
import mmap
import re
import tempfile
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from fusion import folds
from fusion.gathering import Allocate, gathered
from fusion.inputs import Inputs, Rows, Source
from fusion.tasks import Kind, Matrix, Task
from store import ReelfuseError, Store
from store.entries import Form, Index
from store.errors import choices
from store.quoting import identifier

IN_MEMORY_BYTES = 2**30
"""Of all of an experiment's dense vectors; and again of its sequences, tokens and pixels."""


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
        cls,
        store: Store,
        names: list[str],
        target: list[str],
        kind: Kind | None = None,
        group: str | None = None,
        refitted: Mapping[str, Index] | None = None,
        without: Container[str] = (),
    ) -> "Examples":
        """`without` leaves train rows out. With no dev rows, a tenth of the train rows stand in."""
        embeddings = {name: store.manifest.embedding(name) for name in names}
        dataset = store.dataset_of(names)
        embedded = {one for name in names for one in store.ids(name)}
        every = [
            row
            for row in _targets(store, dataset, target, group)
            if row[1] != "train" or row[0] not in without
        ]
        rows = [row for row in every if row[0] in embedded]
        if not (train := [y for _, split, _, y in rows if split == "train"]):
            wanted = " and ".join(f"'{one}'" for one in target)
            raise ReelfuseError(f"No train row of '{dataset}' has both a value in {wanted} and an input.")
        ids, splits, groups, targets = map(list, zip(*rows, strict=True))
        if parted := _parted(groups, splits):
            raise ReelfuseError(
                f"The {parted} is in more than one split, so a model could learn it by heart. "
                f'Set group = "{group}" in the dataset, where it decides the split.'
            )
        found = cls(
            Task.infer(train, kind) if len(target) == 1 else Task.of_amounts(target, np.array(train), kind),
            np.array(ids, object),
            np.array(splits, object),
            np.unique(np.array(groups, object), return_inverse=True)[1],
            targets,
            inputs(store, refitted or embeddings, ids),
        )
        if "dev" not in splits:
            stand_ins = _stand_ins(found.task, every, embedded)
            found.splits[[one in stand_ins for one in ids]] = "dev"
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

    def with_sources(self, sources: Mapping[str, Source]) -> "Examples":
        return replace(self, x=replace(self.x, sources={**self.x.sources, **sources}))


def _stand_ins(task: Task, rows: list[tuple[Any, ...]], embedded: set[str]) -> set[str]:
    """Drawn whatever inputs a row has, so that an experiment over another's vectors has the same ones."""
    train = [row for row in rows if row[1] == "train"]
    for among in (train, [row for row in train if row[0] in embedded]):
        ids, _, groups, targets = (list(column) for column in zip(*among, strict=True))
        own = task if task.kind == "regression" else Task(task.kind, []).covering(targets)
        held = folds.held_out(
            own, Rows(Inputs({}, np.arange(len(ids))), own.encode(targets), np.array(groups)), 0
        )
        if len({stands_in for one, stands_in in zip(ids, held, strict=True) if one in embedded}) == 2:
            break
    return set(compress(ids, held))


def _parted(groups: list[str], splits: list[str]) -> str | None:
    first: dict[str, str] = {}
    return next(
        (one for one, split in zip(groups, splits, strict=True) if first.setdefault(one, split) != split),
        None,
    )


def inputs(store: Store, embeddings: Mapping[str, Index], ids: Sequence[str]) -> Inputs:
    manifest, allocate = store.manifest, allocator(store, len(embeddings))
    distinct, rows = np.unique(np.array(ids, object), return_inverse=True)
    row_of = {one: row for row, one in enumerate(distinct)}

    def batches(index: Index) -> Iterator[tuple[list[int], Any]]:
        for some, batch in store.batches(index, sorted(row_of.keys() & store.ids(index))):
            yield [row_of[one] for one in some], batch

    sources = {}
    for name, index in embeddings.items():
        form = manifest.vectors[index.fingerprint].form
        if form.kind == "tokens":
            form = Form(kind=form.kind, shape=[len(store.features(index))])
        sources[name] = gathered(form, len(distinct), partial(batches, index), allocate)
    return Inputs(sources, rows)


def allocator(store: Store, arrays: int) -> Allocate:
    """For this many arrays, each of which goes to disk if it is more than its share of the memory."""

    def zeros(shape: tuple[int, ...], dtype: Any) -> Matrix:
        if (size := math.prod(shape) * np.dtype(dtype).itemsize) * arrays <= IN_MEMORY_BYTES:
            return np.zeros(shape, dtype)
        # Beside the store, since the system's temporary folder may itself be in memory. The file has no name.
        with tempfile.TemporaryFile(dir=store.root) as file:
            # Not a np.memmap, which joblib would send to a worker by the file's name.
            file.truncate(size)
            return np.frombuffer(mmap.mmap(file.fileno(), size), dtype).reshape(shape)

    return zeros


def _targets(store: Store, dataset: str, targets: list[str], group: str | None) -> list[tuple[Any, ...]]:
    """(id, split, group, target). Several targets come as a list of amounts."""
    manifest = store.manifest
    for name in filter(None, [*targets, group]):
        if not manifest.version_of(f"{dataset}.{name}"):
            columns = manifest.datasets[dataset].columns
            raise ReelfuseError(f"'{dataset}' has no column '{name}'. {choices(name, columns)}")
    table = identifier(dataset)
    kinds = store.sql(f"SELECT {', '.join(map(identifier, targets))} FROM {table}").types
    several = len(targets) > 1
    values, present = zip(
        *(_value(*pair, several) for pair in zip(targets, map(str, kinds), strict=True)), strict=True
    )
    value = f"[{', '.join(values)}]" if several else values[0]
    together = f"coalesce('group ' || {identifier(group)}::VARCHAR, 'row ' || id)" if group else "id"
    chosen = f"FROM {table} WHERE {' AND '.join(present)} AND split NOT NULL ORDER BY id"
    return store.sql(f"SELECT id, split, {together}, {value} {chosen}").fetchall()


def _value(target: str, kind: str, must_be_amount: bool) -> tuple[str, str]:
    """SQL for a target's value, and for whether a row has one."""
    column, listed, whole = identifier(target), kind.endswith("]"), kind.endswith(("INT", "INTEGER"))
    fraction = kind.startswith(("FLOAT", "DOUBLE", "DECIMAL")) and not listed
    if re.search(r"STRUCT|MAP|UNION|BLOB|\]\[", kind):
        raise ReelfuseError(f"The target '{target}' holds {kind}. It must be labels, classes or amounts.")
    if must_be_amount and not (whole or fraction):
        raise ReelfuseError(
            f"Several targets must all be amounts, and '{target}' holds {kind}. Give it its own experiment."
        )
    if fraction:
        return f"{column}::DOUBLE", f"isfinite({column}::DOUBLE)"
    if listed:
        return f"[one FOR one IN {column}::VARCHAR[] IF one NOT NULL]", f"{column} NOT NULL"
    return column if whole or kind == "BOOLEAN" else f"{column}::VARCHAR", f"{column} NOT NULL"
