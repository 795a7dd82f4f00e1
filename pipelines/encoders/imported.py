"""Encoder `import`: vectors that the user already has, in NumPy, Parquet or HDF5 files."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from pydantic import Field

from pipelines.encoders.encoder import Context, Encoder, Takes
from pipelines.encoders.keys import plain, spelling_of
from pipelines.media import Absent
from pipelines.media.archives import refuse_zip_expansion
from pipelines.runtime.session import Array, Item, Results, Session
from store import ReelfuseError
from store.errors import choices

BLOCK_VALUES = 2**22
ID_NAMES = ("id", "ids", "imdb_id", "imdb_ids")

Contents = tuple[list[Any], Iterator[Any]]
"""The file's ids, and its rows in their order."""


class Imported(Encoder):
    name = "import"

    path: str = Field(min_length=1)
    vectors: str | None = None
    """Which array or column of the file, if it has several."""
    ids: str | None = None
    """The array or column with the ids. For a .npy, their own file."""

    @property
    def takes(self) -> Takes:
        return "keys"

    @property
    def title(self) -> str:
        return f"whatever made {self.path}"

    @property
    def paths(self) -> list[str]:
        return [self.path, self.ids] if self.ids and self._is_npy else [self.path]

    @property
    def _is_npy(self) -> bool:
        return self.path.lower().endswith(".npy")

    def identity(self, context: Context) -> dict[str, Any]:
        hashes = [context.file(path)[1] for path in self.paths]
        return super().identity(context) | dict(zip(["path", "ids"], hashes, strict=False))

    def sessions(self, context: Context, fingerprint: str) -> list[Session]:
        return [Session(partial(self._encode, [context.file(path)[0] for path in self.paths]))]

    def _encode(self, paths: list[Path], items: Iterable[Item]) -> Results:
        """The file is read once, from start to end, so the wanted ids are all held."""
        try:
            with self._opened(*paths) as (given, rows):
                ids = _distinct(given)
                spelling, wanted = spelling_of(ids), defaultdict(list)
                for key, value in items:
                    wanted[spelling(value)].append(key)
                for one, row in zip(ids, rows, strict=True):
                    keys = wanted.pop(str(one), [])
                    if keys and row is None:
                        yield from (
                            (key, Absent("the file's vector, or a step of it, is null")) for key in keys
                        )
                    elif keys:
                        yield from ((key, np.array(row, np.float32)) for key in keys)
        except (ValueError, TypeError, OSError, EOFError, BadZipFile) as error:
            raise ReelfuseError(f"Could not read vectors from {self.path}: {error}") from None
        absent = Absent(f"{self.path} has other ids, such as '{ids[0]}'")
        yield from ((key, absent) for keys in wanted.values() for key in keys)

    @contextmanager
    def _opened(self, path: Path, ids: Path | None = None) -> Iterator[Contents]:
        suffix = path.suffix.lower()
        if suffix == ".npy":
            if not ids:
                raise ValueError(
                    "say whose they are with `ids`, a .npy or a text file with an id on each line."
                )
            lines = ids.suffix.lower() != ".npy"
            names = (
                [one.strip() for one in ids.read_text("utf-8-sig").splitlines() if one.strip()]
                if lines
                else np.load(ids).tolist()
            )
            yield _paired(names, np.load(path, "r"))
        elif suffix == ".npz":
            refuse_zip_expansion(path)
            with np.load(path) as arrays:
                yield self._among(arrays)
        elif suffix in (".h5", ".hdf5", ".hdf"):
            import h5py

            with h5py.File(path) as file:
                found: dict[str, Any] = {}
                file.visititems(lambda name, one: found.update({name: one} if hasattr(one, "shape") else {}))
                yield self._among(found)
        elif suffix in (".parquet", ".pq"):
            yield self._parquet(path)
        else:
            raise ValueError("it must be .npy, .npz, .parquet, .h5 or .hdf5.")

    def _chosen(self, ids: list[str], vectors: list[str]) -> tuple[str, str]:
        likely = [name for name in ids if name.lower() in ID_NAMES] or ids
        return _one(self.ids, ids, likely, "ids"), _one(self.vectors, vectors, vectors, "vectors")

    def _among(self, arrays: Mapping[str, Any]) -> Contents:
        axes = {name: array.ndim for name, array in arrays.items()}
        ids, vectors = self._chosen(*([name for name in axes if axes[name] in n] for n in ([1], [2, 3])))
        return _paired(arrays[ids][:].tolist(), arrays[vectors])

    def _parquet(self, path: Path) -> Contents:
        import pyarrow as pa
        import pyarrow.parquet as pq

        file = pq.ParquetFile(path)
        listed = [field.name for field in file.schema_arrow if hasattr(field.type, "value_field")]
        ids, vectors = self._chosen([name for name in file.schema_arrow.names if name not in listed], listed)

        def rows() -> Iterator[Array | None]:
            widths: set[int] = set()
            for batch in file.iter_batches(1024, columns=[vectors]):
                nested = pa.types.is_nested(batch[0].type.value_type)
                for row in batch[0].to_numpy(zero_copy_only=False):
                    lacking = row is None or not len(row) or (nested and any(step is None for step in row))
                    row = None if lacking else np.stack(row) if nested else row
                    widths.update([] if row is None else row.shape[-1:])
                    if len(widths) > 1:
                        raise ValueError(f"they differ in length: {' and '.join(map(str, sorted(widths)))}.")
                    yield row

        return file.read([ids])[ids].to_pylist(), rows()


def _one(asked: str | None, valid: list[str], likely: list[str], setting: str) -> str:
    matching = [name for name in valid if name.lower() == asked.lower()] if asked else likely
    if len(matching) != 1:
        raise ValueError(f"set `{setting}` to the name of those in it. {choices(asked or '', valid)}")
    return matching[0]


def _paired(ids: list[Any], array: Any) -> Contents:
    if array.ndim not in (2, 3) or array.dtype.kind not in "fiub" or len(array) != len(ids) or not array.size:
        raise ValueError(f"there are {len(ids):,} ids, and an array of {array.dtype} of shape {array.shape}.")
    step = max(1, BLOCK_VALUES * len(array) // array.size)
    return ids, (row for start in range(0, len(array), step) for row in array[start : start + step])


def _distinct(given: list[Any]) -> list[int | str]:
    if not given or any(isinstance(one, list) or one is None for one in given):
        raise ValueError("its ids must be one list, with none missing.")
    ids = list(map(plain, given))
    if len(set(ids)) < len(ids):
        raise ValueError(f"the id '{Counter(ids).most_common(1)[0][0]}' has more than one vector.")
    return ids
