"""The fidelity rule: take the fastest way whose vectors stay close to the model's own float32 output."""

import logging
from collections.abc import Sequence

import numpy as np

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


def fastest_faithful(sessions: Sequence[Session], sample: Sequence[Item], work: int) -> Session:
    """`sessions` run from the fastest to the reference. `sample` is drawn from about `work` rows' worth.

    Measured at every run, on the user's own rows: how much a model loses depends on what it is shown.
    """
    *faster, reference = sessions
    if not faster or work <= 2 * SAMPLE:
        return reference
    expected = vectors(reference, sample)
    if sum(map(len, expected.values())) < ENOUGH:
        return reference
    for session in faster:
        found = vectors(session, sample)
        if found.keys() == expected.keys():
            similar = np.concatenate([cosines(found[key], steps) for key, steps in expected.items()])
            log.debug(f"{session.precision}: mean cosine {similar.mean():.5f}, worst {similar.min():.5f}")
            if similar.mean() >= MEAN_COSINE and similar.min() >= WORST_COSINE:
                return session
    return reference


def vectors(session: Session, sample: Sequence[Item]) -> dict[str, Array]:
    """Each item's [steps, width]: every step of a sequence is held to the rule."""
    results = (session.trial or session.encode)(sample)
    return {key: np.atleast_2d(row) for key, row in results if isinstance(row, np.ndarray)}
