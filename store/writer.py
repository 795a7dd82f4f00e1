"""The one way to change a store: put files in place, then commit a manifest that names them."""

import logging
import shutil
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
from filelock import FileLock, Timeout

from store import catalog
from store.atomic import move_into_place
from store.entries import Asset, Part, VectorSet
from store.hashing import hash_file, hash_values
from store.manifest import Manifest
from store.quoting import literal
from store.remote import Remote

if TYPE_CHECKING:
    import pyarrow as pa

log = logging.getLogger(__name__)

LOCK = ".cache/writer.lock"


@dataclass
class Shelf:
    """Puts files into a store. They count only once a manifest names them, so this needs no lock."""

    root: Path
    scratch: Path

    def draft(self, suffix: str = ".parquet") -> Path:
        """A path to write to, which is deleted with the lock unless it is kept."""
        return self.scratch / f"{uuid.uuid4().hex}{suffix}"

    def keep(self, draft: Path, folder: str) -> str:
        """Move a draft into the store, under the hash of its content."""
        file = f"{folder}/{hash_file(draft)}{draft.suffix}"
        move_into_place(draft, self.root / file)
        return file

    def keep_part(
        self, key: str, hashes: Sequence[str], column: "pa.Array", device: str, precision: str
    ) -> Part:
        from store import parts

        parts.write(draft := self.draft(), hashes, column)
        return Part(
            file=self.keep(draft, f"vectors/{key}"), rows=len(hashes), device=device, precision=precision
        )


class Writer(Shelf):
    """Made by `writing`. Changes to `manifest` are invisible to readers until `commit`."""

    def __init__(self, root: Path, remote: Remote | None) -> None:
        super().__init__(root, root / ".cache" / "scratch")
        self.remote = remote
        self.reload()

    def reload(self) -> None:
        ahead = self.remote and self.remote.pull()
        self.manifest = Manifest.load(self.root)
        if ahead:
            self.checkpoint()

    def workspace(self, memory: str) -> duckdb.DuckDBPyConnection:
        """A DuckDB connection that spills to disk rather than pass `memory`, and downloads no extension."""
        return duckdb.connect(
            config={
                "memory_limit": memory,
                "threads": 2,
                "temp_directory": str(self.draft("")),
                "autoinstall_known_extensions": False,
            }
        )

    def write_query(self, db: duckdb.DuckDBPyConnection, query: str) -> Path:
        draft = self.draft()
        options = "COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 4096"
        db.execute(f"COPY ({query}) TO {literal(draft)} ({options})").fetchall()
        return draft

    def add_part(
        self, vectors: VectorSet, hashes: Sequence[str], column: "pa.Array", device: str, precision: str
    ) -> None:
        self.name_part(
            vectors, self.keep_part(fingerprint(vectors.encoder), hashes, column, device, precision)
        )

    def name_part(self, vectors: VectorSet, part: Part) -> None:
        """Add it to the set that has this encoder and form, or begin that."""
        empty = VectorSet(encoder=vectors.encoder, form=vectors.form)
        self.manifest.vectors.setdefault(fingerprint(vectors.encoder), empty).parts.append(part)

    def publish(self, name: str, asset: Asset) -> None:
        """Commit `asset` as the current content of `name`."""
        self.manifest.put(name, asset)
        self.manifest.errors.pop(name, None)
        self.manifest.started.pop(name, None)
        self.manifest.superseded = [one for one in self.manifest.superseded if one != name]
        self.commit()

    def supersede(self, name: str) -> None:
        """Hide the scores that rest on this asset until it is replaced, however the run ends."""
        if name not in self.manifest.superseded:
            self.manifest.superseded.append(name)
            self.commit()

    def retain(self, names: Collection[str]) -> None:
        if self.manifest.retain(names):
            self.commit()

    def checkpoint(self) -> None:
        """Commit work that no view shows yet."""
        if self.remote:
            self.remote.push(self.manifest)
        else:
            self.manifest.save(self.root)

    def commit(self) -> None:
        self.checkpoint()
        catalog.refresh(self.root)


def fingerprint(encoder: dict[str, Any]) -> str:
    return hash_values(encoder)


@contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """Hold a file lock, and say so if that means waiting. The system frees it if this process dies."""
    lock = FileLock(path)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        log.warning("Waiting for another run of this project to finish")
        held = lock.acquire()
    with held:
        yield


@contextmanager
def writing(root: Path, bucket: str | None = None) -> Iterator[Writer]:
    """With a `bucket`, `root` is this machine's copy of the store there."""
    with taking_turns(root / LOCK):
        writer = Writer(root.resolve(), Remote(bucket, root.resolve()) if bucket else None)
        writer.scratch.mkdir(exist_ok=True)
        try:
            yield writer
        finally:
            shutil.rmtree(writer.scratch, ignore_errors=True)
