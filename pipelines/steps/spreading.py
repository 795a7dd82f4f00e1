"""Extraction on a cluster. A worker loads the model once and writes parts, which the driver commits."""

import logging
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from tqdm import tqdm

from pipelines.encoders.encoder import Context, Encoder
from pipelines.media import BadInput
from pipelines.runtime import extraction, fidelity
from pipelines.runtime.cluster import Cluster
from pipelines.runtime.session import Item, Session
from store import ReelfuseError, Store
from store.entries import Form, Part, VectorSet
from store.remote import Remote
from store.writer import Shelf, Writer, fingerprint

log = logging.getLogger(__name__)
FIRST_ROWS, MOST_ROWS, MOST_CHARACTERS = 64, 2**17, 2**25

_loaded: dict[str, Session] = {}
"""In a worker's process: the one encoder that it has ready."""


@dataclass(frozen=True)
class Job:
    encoder: Encoder
    identity: dict[str, Any]
    folder: Path
    pins: dict[str, str]
    state: bytes | None
    sample: list[Item]
    work: int
    shelf: Shelf
    remote: str | None

    @classmethod
    def of(
        cls,
        writer: Writer,
        encoder: Encoder,
        context: Context,
        identity: dict[str, Any],
        sample: list[Item],
        work: int,
    ) -> Self:
        state = context.state.read_bytes() if context.state else None
        shelf, remote = Shelf(writer.root, writer.scratch), writer.remote.url if writer.remote else None
        return cls(encoder, identity, context.folder, dict(context.pins), state, sample, work, shelf, remote)

    def session(self, folder: Path) -> Session:
        """On a worker, whose model files and code have to be the driver's."""
        (state := folder / "state").write_bytes(self.state or b"")
        context = Context(self.folder, Store(folder), self.pins, folder, state)
        if changed := self.encoder.differences(context, self.identity):
            raise ReelfuseError(
                f"The encoder's {changed[0]} is not the same there. Copy it, or upgrade reelfuse."
            )
        sessions = self.encoder.sessions(context, fingerprint(self.identity))
        return fidelity.fastest_faithful(sessions, self.sample, self.work)


@dataclass
class Done:
    rows: int
    loaded: bool
    """Whether this call had to load the model."""
    seconds: float = 0
    form: Form | None = None
    parts: list[Part] = field(default_factory=list)
    failures: dict[str, BadInput] = field(default_factory=dict)


def extract(
    writer: Writer, cluster: Cluster, job: Job, items: Iterable[Item], total: int, name: str
) -> dict[str, BadInput]:
    """A call's parts count only once it has returned, so one that is repeated doubles nothing."""
    failures, size = dict[str, BadInput](), FIRST_ROWS

    def calls() -> Iterator[list[tuple[str, Any]]]:
        some, characters = [], 0
        for key, value in items:
            some.append((key, value))
            if len(some) >= size or (characters := characters + len(value)) >= MOST_CHARACTERS:
                yield some
                some, characters = [], 0
        yield from [some] * bool(some)

    finished = 0
    with tqdm(None, name, total, False, unit=" rows", disable=None) as bar:
        for done in cluster(_encode, job, calls()):
            size = int(min(MOST_ROWS, 8 * done.rows, 1 + done.rows * extraction.PART_SECONDS / done.seconds))
            failures |= done.failures
            if writer.remote:
                writer.remote.fetch(part.file for part in done.parts)
            for part in done.parts:
                writer.name_part(VectorSet(encoder=job.identity, form=done.form), part)
            writer.checkpoint()
            bar.update(done.rows)
            note = ", and a worker has loaded the model" * done.loaded
            log.debug(f"{name}: {(finished := finished + done.rows):,} of {total:,} rows done{note}")
    return failures


def _encode(job: Job, rows: list[tuple[str, Any]]) -> Done:
    key = fingerprint(job.identity)
    if not job.remote and not job.shelf.scratch.exists():
        raise ReelfuseError(f"It cannot see {job.shelf.root}. Share that folder, or set `store` to a bucket.")
    with tempfile.TemporaryDirectory(prefix="reelfuse-") as own:
        folder = Path(own)
        shelf = Shelf(folder, folder) if job.remote else job.shelf
        if loads := key not in _loaded:
            _loaded.clear()
            _loaded[key] = job.session(folder)
        session, done, started = _loaded[key], Done(len(rows), loads), time.monotonic()

        def keep(form: Form, hashes: list[str], column: Any) -> None:
            done.form = form
            done.parts.append(shelf.keep_part(key, hashes, column, session.device, session.precision))
            if job.remote:
                Remote(job.remote, folder).upload(done.parts[-1].file)

        done.failures = extraction.in_parts(session, session.encode(map(Item._make, rows)), keep)
    done.seconds = time.monotonic() - started
    return done
