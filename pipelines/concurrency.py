"""Work done ahead on threads, in bounded memory."""

import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

CORES = min(os.cpu_count() or 1, 16)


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


def interleave(
    function: Callable[[A], Iterable[B]], items: Iterable[A], workers: int, ahead: int
) -> Generator[B, None, None]:
    """All that `function` yields, for several items at a time. One item's results keep their order."""
    results: queue.Queue[tuple[B] | None] = queue.Queue(ahead)
    shared, turn, stop = iter(items), threading.Lock(), threading.Event()

    def work() -> None:
        try:
            while not stop.is_set():
                with turn:
                    taken = list(islice(shared, 1))
                if not taken:
                    return
                for result in function(taken[0]):
                    results.put((result,))
                    if stop.is_set():
                        return
        except BaseException:
            stop.set()
            raise
        finally:
            results.put(None)

    with ThreadPoolExecutor(workers) as pool:
        futures, working = [pool.submit(work) for _ in range(workers)], workers
        try:
            while working:
                if result := results.get():
                    yield result[0]
                else:
                    working -= 1
        finally:
            stop.set()
            while working:
                working -= results.get() is None
    for future in futures:
        future.result()
