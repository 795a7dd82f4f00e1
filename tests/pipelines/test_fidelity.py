import numpy as np
import pytest

from pipelines.runtime.fidelity import SAMPLE, fastest_faithful
from pipelines.runtime.session import Item, Session

ROWS = [Item(str(n), "") for n in range(SAMPLE)]


def session(name, cosine):
    """Its vector for row n is at `cosine(n)` to the reference's."""

    def encode(items):
        return ((key, np.array([cosine(int(key)), np.sqrt(1 - cosine(int(key)) ** 2)])) for key, _ in items)

    return Session(encode, "test", name)


@pytest.mark.parametrize(
    ("cosine", "pending", "chosen"),
    [
        (lambda n: 0.9995, 1000, "fast"),
        (lambda n: 0.998, 1000, "middling"),
        (lambda n: 0.98 if n == 3 else 1, 1000, "middling"),
        (lambda n: np.nan if n == 3 else 1, 1000, "middling"),
        (lambda n: 1, 10, "reference"),
    ],
)
def test_the_fastest_way_that_keeps_the_mean_and_the_worst_cosine_is_taken(cosine, pending, chosen):
    sessions = [
        session("fast", cosine),
        session("middling", lambda n: 0.9999),
        session("reference", lambda n: 1),
    ]
    assert fastest_faithful(sessions, ROWS, pending).precision == chosen
