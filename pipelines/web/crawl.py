"""Asking a service about many things. Each answer is kept as it arrives, so none is fetched twice."""

import json
import logging
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from more_itertools import chunked
from tqdm import tqdm

from pipelines.concurrency import map_ahead
from pipelines.web.errors import NotNow, QuotaSpent, Refused, TryAgain

log = logging.getLogger(__name__)

Ask = Callable[[Sequence[str]], Mapping[str, Any]]
"""From a batch of keys to the JSON value of each. None means that the service has none."""

# After this many batches fail in a row the service is taken to be down.
GIVE_UP_AFTER = 12


class Answer(NamedTuple):
    value: Any
    day: date


@dataclass(frozen=True)
class Shortfall:
    """Why a crawl has left keys unanswered."""

    cause: str
    paused: bool
    """The service asked us to stop for now, and nothing is wrong."""


@dataclass(frozen=True)
class Answers:
    """What one service has said. They are kept by key, not by request, since batches differ between runs."""

    root: Path
    service: str
    since: date | None
    holds: Callable[[Any], bool]
    """Whether a kept value is still of use."""

    def lookup(self, keys: Iterable[str]) -> Iterator[Answer | None]:
        query = "SELECT value, day FROM answers WHERE service = ? AND key = ? AND day >= ?"
        with closing(self._connect()) as db:
            for key in keys:
                row = db.execute(query, (self.service, key, str(self.since or ""))).fetchone()
                answer = Answer(json.loads(row[0]), date.fromisoformat(row[1])) if row else None
                yield answer if answer and self.holds(answer.value) else None

    def missing(self, keys: Sequence[str]) -> list[str]:
        return list(
            dict.fromkeys(k for k, answer in zip(keys, self.lookup(keys), strict=True) if answer is None)
        )

    def crawl(
        self,
        keys: Sequence[str],
        ask: Ask,
        title: str,
        batch: int,
        connections: int,
        interrupt: Callable[[], None],
    ) -> Shortfall | None:
        with closing(self._connect()) as db:
            tries = dict(db.execute("SELECT key, tries FROM faults WHERE service = ?", [self.service]))
        # Keys that have failed before go last, or a few that always fail would stop every run at its start.
        wanted = sorted(self.missing(keys), key=lambda key: tries.get(key, 0))
        batches = chunked(wanted, batch)
        stop, saving = threading.Event(), threading.Lock()
        faults: Counter[Shortfall] = Counter()
        in_a_row = 0

        def work(some: list[str]) -> int:
            nonlocal in_a_row
            if stop.is_set():
                return 0
            try:
                found = ask(some)
            except (TryAgain, Refused) as error:
                with saving, db:
                    failed = [(self.service, key, tries.get(key, 0) + 1) for key in some]
                    db.executemany("REPLACE INTO faults VALUES (?, ?, ?)", failed)
                    faults[Shortfall(str(error), isinstance(error, QuotaSpent))] += 1
                    in_a_row += 1
                    if isinstance(error, NotNow) or in_a_row >= GIVE_UP_AFTER:
                        stop.set()
                return len(some)
            except BaseException:
                stop.set()
                raise
            rows = [(self.service, key, json.dumps(found.get(key)), str(date.today())) for key in some]
            with saving, db:
                db.executemany("REPLACE INTO answers VALUES (?, ?, ?, ?)", rows)
                in_a_row = 0
            return len(some)

        with (
            closing(self._connect()) as db,
            tqdm(desc=title, total=len(wanted), unit=" films", leave=False, disable=None) as bar,
            # Far ahead, so that one stalled request does not hold up the other connections.
            closing(map_ahead(work, batches, connections, ahead=4096, interrupt=interrupt)) as finished,
        ):
            done = 0
            for count in finished:
                bar.update(count)
                if (done := done + count) // 1000 > (done - count) // 1000:
                    log.debug(f"{title}: {done:,} of {len(wanted):,} asked")
        return max(faults, key=lambda fault: (fault.paused, faults[fault]), default=None)

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.root / "answers.sqlite", check_same_thread=False)
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS answers (service, key, value, day, PRIMARY KEY (service, key));"
            "CREATE TABLE IF NOT EXISTS faults (service, key, tries, PRIMARY KEY (service, key))"
        )
        return db
