"""Work done ahead on threads, in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def map_ahead(
    function: Callable[[A], B],
    items: Iterable[A],
    workers: int,
    ahead: int = 0,
    interrupt: Callable[[], None] = lambda: None,
) -> Generator[B, None, None]:
    """Like `Executor.map`, which before Python 3.14 would take in all of `items` at once.

    `interrupt` tells running calls to give up, when the results are no longer wanted.
    """
    pool = ThreadPoolExecutor(workers)
    running: deque[Future[B]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > (ahead or 4 * workers):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except BaseException:
        interrupt()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
