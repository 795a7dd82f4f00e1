"""Reading a store. A reader takes no lock, and each call sees the latest commit."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from store import buckets, manifest, views
from store.entries import Embedding, Index, VectorSet
from store.errors import ReelfuseError
from store.manifest import Manifest
from store.quoting import identifier

if TYPE_CHECKING:
    import pyarrow as pa

    from store.forms import Array

FOLDER = "data"
COMPARING = r"(?i)\b(nearest|neighbours|array_\w*(similarity|distance|product))\s*\("


class Store:
    def __init__(self, root: Path, superseded: Iterable[str] = ()) -> None:
        """`superseded` names assets that the caller knows to be stale, and the store does not."""
        self.root, self._superseded = root.resolve(), list(superseded)
        self._session: tuple[list[str], duckdb.DuckDBPyConnection] | None = None

    @property
    def manifest(self) -> Manifest:
        found = Manifest.load(self.root)
        found.superseded += self._superseded
        return found

    def sql(self, query: str, params: object = None) -> duckdb.DuckDBPyRelation:
        """Run a query over the views. Finish with `.fetchall()`, `.df()` or `.to_arrow_table()`."""
        statements = views.statements(self.root, manifest := self.manifest)
        if self._session is None or self._session[0] != statements:
            db = duckdb.connect()
            db.execute("; ".join(statements))
            self._session = statements, db
        cursor, words = self._session[1].cursor(), set(re.findall(r"\w+", query.lower()))
        # A query that compares vectors reads them all, and Parquet's lists are slow to decode.
        for name in words & manifest.embeddings.keys() if re.search(COMPARING, query) else []:
            if found := self.flat(entry := manifest.embeddings[name]):
                from store.flat import as_table

                cursor.register(name, as_table(self.rows(entry, None)[1]["id"], found[0]))
        return cursor.sql(query, params=params)

    def ids(self, name: str | Index) -> list[str]:
        """The ids that have a vector in this embedding, in the order of `matrix(name)`."""
        return self.rows(name, None)[1]["id"].to_pylist()

    def matrix(self, name: str | Index, ids: Iterable[str] | None = None) -> Any:
        """An embedding as a float32 array, a row for each id. An id without a vector is an error.

        Sparse vectors come as a SciPy CSR array, pixels as bytes, and sequences and tokens as a list.
        """
        from store import parts

        if ids is None and isinstance(name, str) and (found := self.flat(self.manifest.embedding(name))):
            return found[0]
        vectors, index = self.rows(name, ids)
        return parts.gather(self.root, vectors, index["hash"])

    def batches(self, name: str | Index, ids: Iterable[str] | None = None) -> Iterator[tuple[list[str], Any]]:
        """The same rows with their ids, some megabytes at a time, in the order in which they are stored."""
        from store import parts

        vectors, index = self.rows(name, ids)
        for places, rows in parts.stream(self.root, vectors, index["hash"]):
            yield index["id"].take(places).to_pylist(), rows

    def arrow(self, *names: str) -> "pa.Table":
        """Their dataset's columns, and a column for each of these embeddings, null where a row lacks it."""
        import pyarrow.compute as pc

        from store import parts

        table = self.sql(f"FROM {identifier(self.dataset_of(names))}").to_arrow_table()
        for name in names:
            if name in table.column_names:
                raise ReelfuseError(
                    f"The dataset has a column '{name}' too. Use `sql`, or rename the embedding."
                )
            vectors, index = self.rows(name, None)
            places = pc.index_in(table["id"], value_set=index["id"].combine_chunks())
            table = table.append_column(name, parts.column(self.root, vectors, index["hash"], places))
        return table

    def pandas(self, *names: str) -> Any:
        return self.arrow(*names).to_pandas()

    def polars(self, *names: str) -> Any:
        import polars

        return polars.from_arrow(self.arrow(*names))

    def dataset_of(self, names: Iterable[str]) -> str:
        manifest = self.manifest
        if len(datasets := {manifest.embedding(name).dataset for name in names}) != 1:
            raise ReelfuseError(f"Name embeddings of one dataset, not of {sorted(datasets)}.")
        return datasets.pop()

    def flat(self, entry: Embedding) -> "tuple[Array, Array] | None":
        """A large embedding's matrix and its rows' lengths, mapped from the cache."""
        from store import flat

        return flat.mapped(self.root, self.manifest, entry, lambda: self.rows(entry, None)[1]["hash"])

    def features(self, name: str | Index) -> list[str]:
        """What each column of an `ngrams` or `tabular` embedding, or each id of `tokens`, stands for."""
        from store import states

        file = self.rows(name, [])[0].encoder.get("state", "")
        if file in self.manifest.states.values() and states.FEATURES in (
            state := states.read(self.root / file)
        ):
            return state[states.FEATURES]
        raise ReelfuseError(f"The values of '{name}' have no names. Those of ngrams, tabular and tokens do.")

    def rows(self, name: str | Index, ids: Iterable[str] | None) -> tuple[VectorSet, "pa.Table"]:
        """The set that an embedding's vectors are in, and the (id, hash) of these rows or of all."""
        import pyarrow as pa
        import pyarrow.compute as pc
        import pyarrow.parquet as pq

        snapshot = self.manifest
        entry = snapshot.embedding(name) if isinstance(name, str) else name
        index = pq.ParquetFile(self.root / entry.file).read()
        index = index.filter(index["reason"].is_null())
        if ids is not None:
            wanted = pa.array([str(one) for one in ([ids] if isinstance(ids, str) else ids)], pa.string())
            rows = pc.index_in(wanted, value_set=index["id"].combine_chunks())
            if rows.null_count:
                first = wanted.filter(rows.is_null())[0]
                raise ReelfuseError(
                    f"'{name}' has no vector for {rows.null_count:,} of these ids, such as '{first}'. "
                    f"`ids('{name}')` lists those that it has, and the `failures` view says what failed."
                )
            index = index.take(rows)
        return snapshot.vectors[entry.fingerprint], index


def records(relation: duckdb.DuckDBPyRelation) -> list[dict[str, Any]]:
    """A small result's rows, each by its columns' names."""
    return [dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()]


def open(path: str | Path = ".") -> Store:
    """Open the store of the project in `path`, or that `path` is. One in a bucket is copied to the cache."""
    if buckets.is_object(path):
        return _copy_of(str(path))
    folder = Path(path).expanduser()
    for root in (folder / FOLDER, folder):
        if (root / manifest.FILE).exists():
            Manifest.load(root)
            return Store(root)
    raise ReelfuseError(f"There is no store in {folder.resolve()} yet. `reelfuse run` makes one.")


def _copy_of(url: str) -> Store:
    from platformdirs import user_cache_path

    from store.hashing import hash_values
    from store.remote import Remote
    from store.writer import LOCK, taking_turns

    root = user_cache_path("reelfuse") / "stores" / hash_values(url.rstrip("/"))
    with taking_turns(root / LOCK):
        if Remote(url, root).pull() or not (root / manifest.FILE).exists():
            raise ReelfuseError(f"There is no store in {url}. A project with that as its `store` makes one.")
    return Store(root)
