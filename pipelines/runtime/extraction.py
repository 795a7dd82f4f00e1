"""The one extraction loop: encode items, and commit their vectors a part at a time."""

import logging
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from tqdm import tqdm

from pipelines.media import BadInput
from pipelines.runtime.session import Array, Item, Session
from store.writer import Writer

log = logging.getLogger(__name__)

# A part is the checkpoint, so these bound both what a crash loses and what memory holds.
PART_SECONDS = 10.0
PART_BYTES = 32 * 2**20


def extract(
    writer: Writer, encoder: dict[str, Any], session: Session, items: Iterable[Item], total: int, name: str
) -> dict[str, str]:
    """Store the items' vectors under `encoder`. Returns why each failed hash has no vector."""
    failures: dict[str, str] = {}
    held: dict[str, Array] = {}
    done, due = 0, time.monotonic() + PART_SECONDS

    def commit() -> None:
        if held:
            hashes, vectors = list(held), np.stack(list(held.values()), dtype=np.float32)
            held.clear()
            writer.add_part(encoder, hashes, vectors, session.device, session.precision)
            writer.checkpoint()
            log.debug(f"{name}: {done:,} of {total:,} rows done")

    try:
        for key, vector in tqdm(
            session.encode(items), name, total, False, unit=" rows", smoothing=0.02, disable=None
        ):
            done += 1
            if isinstance(vector, BadInput):
                failures[key] = str(vector)
            elif not np.isfinite(vector).all() or not vector.any():
                failures[key] = "the model gave a vector that is all zeros or not finite"
            else:
                held[key] = vector
                if time.monotonic() >= due or len(held) * vector.nbytes >= PART_BYTES:
                    commit()
                    due = time.monotonic() + PART_SECONDS
    finally:
        # Also after Ctrl-C or an error: what is finished is sound.
        commit()
    return failures
