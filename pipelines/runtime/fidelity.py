"""The fidelity rule: take the fastest way whose vectors stay close to the model's own float32 output."""

import logging
from collections.abc import Sequence

import numpy as np

from pipelines.media import BadInput
from pipelines.runtime.session import Array, Item, Session

log = logging.getLogger(__name__)

MEAN_COSINE = 0.999
# The promise is 0.99 for every row. A sample's worst is not the worst, so it has to clear more.
WORST_COSINE = 0.993
SAMPLE = 48
ENOUGH = 8


def cosines(a: Array, b: Array) -> Array:
    a, b = a.astype(np.float64), b.astype(np.float64)
    with np.errstate(all="ignore"):
        return (a * b).sum(-1) / (np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1))


def fastest_faithful(sessions: Sequence[Session], sample: Sequence[Item], pending: int) -> Session:
    """`sessions` run from the fastest to the reference, and `sample` is drawn from the rows to encode.

    Measured at every run, on the user's own rows: how much a model loses depends on what it is shown.
    """
    *faster, reference = sessions
    if not faster or pending <= 2 * SAMPLE:
        return reference
    expected = _vectors(reference, sample)
    if len(expected) < ENOUGH:
        return reference
    for session in faster:
        found = _vectors(session, sample)
        if found.keys() == expected.keys():
            similar = np.array([cosines(found[key], vector) for key, vector in expected.items()])
            log.debug(f"{session.precision}: mean cosine {similar.mean():.5f}, worst {similar.min():.5f}")
            if similar.mean() >= MEAN_COSINE and similar.min() >= WORST_COSINE:
                return session
    return reference


def _vectors(session: Session, sample: Sequence[Item]) -> dict[str, Array]:
    return {key: vector for key, vector in session.encode(sample) if not isinstance(vector, BadInput)}
