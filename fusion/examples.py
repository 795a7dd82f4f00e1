"""Rows for a model: a matrix for each input, in which a row of NaN is a missing modality."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusion.tasks import Matrix
from store import ReelfuseError, Store
from store.errors import choices
from store.quoting import identifier

Arrays = Mapping[str, Matrix] | Sequence[Matrix] | Matrix


@dataclass(frozen=True)
class Examples:
    ids: list[str]
    x: dict[str, Matrix]
    y: list[Any]


def as_matrices(x: Arrays) -> dict[str, Matrix]:
    """Check plain arrays. Inputs that come without names are numbered."""
    named = x if isinstance(x, Mapping) else dict(enumerate([x] if isinstance(x, np.ndarray) else x))
    matrices = {str(name): np.asarray(matrix, np.float32) for name, matrix in named.items()}
    shapes = [matrix.shape for matrix in matrices.values()]
    if any(len(shape) != 2 for shape in shapes) or len({shape[0] for shape in shapes}) != 1:
        raise ReelfuseError(f"Each input must be a matrix with the same number of rows; got shapes {shapes}.")
    for name, matrix in matrices.items():
        broken = np.flatnonzero(~np.isfinite(matrix).all(1))
        broken = broken[~np.isnan(matrix[broken]).all(1)]
        if len(broken):
            raise ReelfuseError(
                f"Row {broken[0] + 1} of input '{name}' is partly NaN or infinite. "
                "To mark a missing modality, fill the whole row with NaN."
            )
    return matrices


def stored_matrices(store: Store, inputs: Sequence[str], ids: Sequence[str]) -> dict[str, Matrix]:
    matrices = {}
    for name in inputs:
        have = set(store.ids(name))
        rows = [row for row, one in enumerate(ids) if one in have]
        found = _as_vectors(store, name, [ids[row] for row in rows])
        if len(rows) == len(ids):
            matrices[name] = found
        else:
            matrices[name] = np.full((len(ids), found.shape[1]), np.nan, np.float32)
            matrices[name][rows] = found
    return matrices


def _as_vectors(store: Store, name: str, ids: list[str]) -> Matrix:
    """A sequence counts as its mean."""
    manifest = store.manifest
    form = manifest.vectors[manifest.embedding(name).fingerprint].form
    if form.kind in ("tokens", "pixels"):
        raise ReelfuseError(f"Input '{name}' holds {form.kind}, and this model takes vectors.")
    rows = store.matrix(name, ids)
    if form.kind == "sequence":
        return np.array([steps.mean(0) for steps in rows], np.float32).reshape(-1, form.width)
    return rows.toarray() if form.kind == "sparse" else rows


def stored_splits(store: Store, inputs: Sequence[str], target: str) -> dict[str, Examples]:
    """Each split's rows that have a target and at least one input, by id, so a table's order is moot."""
    manifest = store.manifest
    datasets = {manifest.embedding(name).dataset for name in inputs}
    if len(datasets) != 1:
        raise ReelfuseError(f"The inputs must be embeddings of one dataset, not of {sorted(datasets)}.")
    dataset = datasets.pop()
    if not manifest.version_of(f"{dataset}.{target}"):
        columns = manifest.datasets[dataset].columns
        raise ReelfuseError(f"'{dataset}' has no column '{target}'. {choices(target, columns)}")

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
    rows = store.sql(f"SELECT split, id, {value} FROM {table} WHERE {present} ORDER BY id").fetchall()
    embedded = {one for name in inputs for one in store.ids(name)}

    splits = {}
    for split in ("train", "dev", "test"):
        targets = {one: y for where, one, y in rows if where == split and one in embedded}
        if targets:
            ids = list(targets)
            splits[split] = Examples(ids, stored_matrices(store, inputs, ids), list(targets.values()))
    if "train" not in splits:
        raise ReelfuseError(f"No train row of '{dataset}' has both a value in '{target}' and an input.")
    return splits
