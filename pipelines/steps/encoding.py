"""One stage of an embedding: fit its encoder if need be, encode what has no vector, and index the rows."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pipelines.encoders.encoder import Context, Encoder, Fitted, Stateful
from pipelines.encoders.quantizable import Quantizable
from pipelines.media import BadInput
from pipelines.runtime import fidelity
from pipelines.runtime.cluster import Cluster
from pipelines.runtime.extraction import extract
from pipelines.runtime.session import Item
from pipelines.steps import inputs, planning
from store import ReelfuseError, Store, states
from store.buckets import is_object
from store.entries import Index
from store.hashing import hash_rows_sql, hash_values
from store.quoting import parquet
from store.writer import Writer, fingerprint

MEMORY = "256MB"
# A few long recordings are as much work as many pictures, and as well worth a faster number format.
BYTES_PER_ROW_OF_WORK = 2**17


@dataclass(frozen=True)
class Work:
    encoded: int = 0
    rate: float = 0
    how: str = ""
    shares: dict[str, float] | None = None


@dataclass(frozen=True)
class Made:
    index: Index
    rows: int
    failed: int
    version: str
    work: Work


@dataclass(frozen=True)
class Stage:
    writer: Writer
    folder: Path
    """Where the paths in the encoder's settings start."""
    name: str
    """The asset that it is for."""
    encoder: Encoder
    table: Path
    """Its `inputs.COLUMNS`."""
    train: str
    """A query for the ids that it may learn from."""
    source: Index | None = None
    """The vectors whose hashes `table` holds, if it takes vectors."""
    joined: Mapping[str, Index] = field(default_factory=dict)
    """The embeddings whose ids `table` holds, if it takes inputs."""
    ray: str | None = None
    """The address of a cluster, for the encoders of texts and files."""

    def make(self) -> Made:
        writer, manifest = self.writer, self.writer.manifest
        self._count(self.table)
        context = Context(self.folder, Store(writer.root), manifest.pins, self.table)
        identity = self._identity(context)
        if "state" in identity:
            context = replace(context, state=writer.root / identity["state"])
        key = fingerprint(identity)
        with writer.workspace(MEMORY) as db:
            pending = planning.pending(db, writer, self.table, key)

        manifest.started[self.name] = list(dict.fromkeys([*manifest.started.get(self.name, []), key]))
        work, failures = self._encode(context, identity, pending)
        with writer.workspace(MEMORY) as db:
            index = planning.index(db, writer, self.table, failures)
            version = hash_values(key, planning.content_hash(db, index))
        rows, failed = self._count(index, next(iter(failures.values()), None))
        writer.checkpoint()
        file = writer.keep(index, f"embeddings/{self.name}")
        return Made(Index(fingerprint=key, file=file), rows, failed, version, work)

    def _count(self, table: Path, absence: BadInput | None = None) -> tuple[int, int]:
        with self.writer.workspace(MEMORY) as db:
            return planning.count_or_fail(db, table, absence)

    def _identity(self, context: Context) -> dict[str, Any]:
        identity = self.encoder.identity(context) | self._upstream()
        if isinstance(self.encoder, Stateful):
            identity["state"] = self._state(identity | self._lessons())
        elif isinstance(self.encoder, Quantizable) and self.encoder.precision == "int8":
            identity["state"] = self._calibration(self.encoder, context, identity)
        return identity

    def _calibration(self, encoder: Quantizable, context: Context, identity: dict[str, Any]) -> str:
        """Made at the first use and then kept, so that new train rows do not encode every row again."""
        rows = f"(FROM {parquet(self.table)} WHERE reason IS NULL AND id IN ({self.train}))"
        return self._kept(
            hash_values(identity, self.name),
            lambda: encoder.calibration(context, partial(planning.sample, rows)),
        )

    def _kept(self, key: str, make: Callable[[], states.State]) -> str:
        writer = self.writer
        if key not in writer.manifest.states:
            states.write(draft := writer.draft(".safetensors"), make())
            writer.manifest.states[key] = writer.keep(draft, f"states/{self.encoder.name}")
            writer.checkpoint()
        return writer.manifest.states[key]

    def _upstream(self) -> dict[str, Any]:
        """What its vectors depend on besides the encoder, its state, and each row's hash."""
        return {"from": self.source.fingerprint} if self.source else {}

    def _lessons(self) -> dict[str, Any]:
        """What its state depends on besides the encoder and the train rows' hashes."""
        return {}

    def _state(self, identity: dict[str, Any]) -> str:
        """The file of what the encoder learns from these train rows. It is fitted once."""
        writer, encoder = self.writer, self.encoder
        with writer.workspace(MEMORY) as db:
            chosen = f"reason IS NULL AND id IN ({self.train})"
            train = writer.write_query(
                db, f"SELECT id, hash, value FROM {parquet(self.table)} WHERE {chosen} ORDER BY id"
            )
            [(rows, content)] = db.sql(
                f"SELECT count(*), {hash_rows_sql('id', 'hash')} FROM {parquet(train)}"
            ).fetchall()
        if not rows:
            raise ReelfuseError(
                f"Encoder `{encoder.name}` learns from the train rows, and none of those has an input."
            )
        return self._kept(hash_values(identity, content), partial(self._learn, train))

    def _learn(self, train: Path) -> states.State:
        assert isinstance(self.encoder, Fitted)
        return self.encoder.fit(lambda: (item.value for item in self._items(train)))

    def _items(self, table: Path) -> Iterator[Item]:
        if self.joined:
            return inputs.joined_items(Store(self.writer.root), self.joined, table)
        if self.source:
            return inputs.stored_items(
                self.writer.root, self.writer.manifest.vectors[self.source.fingerprint], table
            )
        return inputs.items(table)

    def _encode(
        self, context: Context, identity: dict[str, Any], pending: Path
    ) -> tuple[Work, dict[str, BadInput]]:
        import pyarrow.parquet as pq

        if not (total := pq.read_metadata(pending).num_rows):
            return Work(), {}
        sample, total_work = self._sample(pending, total)
        if self.ray and self.encoder.takes in ("text", "files"):
            from pipelines.steps import spreading

            job = spreading.Job.of(self.writer, self.encoder, context, identity, sample, total_work)
            cluster, started = Cluster(self.ray), time.monotonic()
            failures = spreading.extract(self.writer, cluster, job, self._items(pending), total, self.name)
            how, figures = f"on {cluster.width} Ray workers", {}
        else:
            sessions = self.encoder.sessions(context, fingerprint(identity))
            session, started = fidelity.fastest_faithful(sessions, sample, total_work), time.monotonic()
            failures = extract(self.writer, identity, session, self._items(pending), total, self.name)
            how, figures = f"{session.precision} on {session.device}", session.figures
        return Work(total - len(failures), total / (time.monotonic() - started), how, figures), failures

    def _sample(self, pending: Path, total: int) -> tuple[list[Item], int]:
        """For the fidelity rule: some of the rows, and how many rows' worth of work they all are."""
        sample = planning.sample(parquet(pending), fidelity.SAMPLE)
        paths = [item.value for item in sample if self.encoder.takes == "files" and not is_object(item.value)]
        return sample, max(total, sum(Path(path).stat().st_size for path in paths) // BYTES_PER_ROW_OF_WORK)
