"""The one extraction loop: encode items, and commit their vectors a part at a time."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import compress
from typing import Any

import numpy as np
from tqdm import tqdm

from pipelines.media import BadInput
from pipelines.runtime.session import Item, Results, Session
from store import forms
from store.entries import Form, VectorSet
from store.writer import Writer

log = logging.getLogger(__name__)

# A part is the checkpoint, so these bound both what a crash loses and what memory holds.
PART_SECONDS = 10.0
PART_BYTES = 32 * 2**20
UNSOUND = BadInput("the vector is all zeros or not finite")


def extract(
    writer: Writer, encoder: dict[str, Any], session: Session, items: Iterable[Item], total: int, name: str
) -> dict[str, BadInput]:
    """Store the items' vectors under `encoder`. Returns why each other hash has no vector."""
    done = 0

    def keep(form: Form, hashes: list[str], column: Any) -> None:
        writer.add_part(
            VectorSet(encoder=encoder, form=form), hashes, column, session.device, session.precision
        )
        writer.checkpoint()
        log.debug(f"{name}: {done:,} of {total:,} rows done")

    def counted() -> Results:
        nonlocal done
        with closing(session.encode(items)) as results:
            for result in tqdm(results, name, total, False, unit=" rows", smoothing=0.02, disable=None):
                done += 1
                yield result

    return in_parts(session, counted(), keep)


def in_parts(
    session: Session, results: Results, keep: Callable[[Form, list[str], Any], None]
) -> dict[str, BadInput]:
    """Hand the sound rows to `keep` a part at a time, here or on a worker. Returns the failures."""
    failures: dict[str, BadInput] = {}
    held: dict[str, forms.Row] = {}
    size, due = 0, time.monotonic() + PART_SECONDS

    def commit() -> None:
        hashes, rows = list(held), list(held.values())
        held.clear()
        form = forms.form_of(rows[0])
        column = forms.to_arrow(form, rows)
        del rows
        magnitudes = forms.magnitudes(form, column)
        sound = np.isfinite(magnitudes) & (session.zero_is_sound | (magnitudes > 0))
        if not sound.all():
            failures.update(dict.fromkeys(compress(hashes, ~sound), UNSOUND))
            hashes, column = list(compress(hashes, sound)), column.filter(sound)
        if hashes:
            keep(form, hashes, column)

    try:
        with closing(results):
            for key, row in results:
                if isinstance(row, BadInput):
                    failures[key] = row
                    continue
                held[key] = row
                size += row.nbytes
                if size >= PART_BYTES or time.monotonic() >= due:
                    commit()
                    size, due = 0, time.monotonic() + PART_SECONDS
    finally:
        # Also after Ctrl-C or an error: what is finished is sound.
        if held:
            commit()
    return failures
