"""Decoders run in processes of their own, so that a file which crashes or hangs one fails only its row.

A process is asked for a megabyte of results at a time. Pools that time a task out hand over its whole result
at once, which for a long video is gigabytes.
"""

import atexit
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple, TypeVar, cast

from pipelines.media import BadInput

T = TypeVar("T")

SECONDS = 60.0
BYTES_PER_SECOND = 5 * 2**20
"""A large file gets more time, since a video is read through once before its first frame."""
MAX_MEMORY = 4 * 2**30
REPLY_BYTES = 2**20

_idle: list["subprocess.Popen[bytes]"] = []


class _Job(NamedTuple):
    decoder: Callable[..., Iterable[Any]]
    arguments: tuple[Any, ...]
    skipped: int
    """How many of its results an earlier process gave."""


class _Died(BadInput):
    pass


def isolated(decoder: Callable[..., Iterable[T]], *arguments: Any, size: int = 0) -> Iterator[T]:
    """What `decoder(*arguments)` yields for a file of this size. The decoder must be importable.

    A process may also be killed from outside, so a file is blamed only when it has ended two.
    """
    seconds, given = SECONDS + size / BYTES_PER_SECOND, 0
    with suppress(_Died):
        for result in _results(_Job(decoder, arguments, 0), seconds):
            given += 1
            yield result
        return
    yield from _results(_Job(decoder, arguments, given), seconds)


def _results(job: _Job | None, seconds: float) -> Iterator[Any]:
    process, ended = _free_process(), False
    while not ended:
        results, ended, fault = _ask(process, job, seconds)
        job = None
        if ended:
            _idle.append(process)
        try:
            yield from results
        except GeneratorExit:
            if not ended:
                _idle.append(process)
            raise
    if fault:
        raise fault


def _ask(process: "subprocess.Popen[bytes]", job: _Job | None, seconds: float) -> Any:
    """Begin a job, or go on with the last one."""
    requests, replies, began = (
        cast(IO[bytes], process.stdin),
        cast(IO[bytes], process.stdout),
        time.monotonic(),
    )
    try:
        requests.write(pickle.dumps((job, seconds)))
        requests.flush()
        return pickle.load(replies)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        _end(process)
    except BaseException:
        _end(process)
        raise
    if process.returncode == -signal.SIGINT:
        raise KeyboardInterrupt
    if time.monotonic() - began >= seconds:
        raise _Died(f"the decoder hung: it gave nothing for {seconds:.0f} s")
    raise _Died(f"the decoder crashed: exit status {process.returncode}")


def _free_process() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (process := _idle.pop()).poll() is not None:
            _end(process)
        return process
    # Not by multiprocessing, which would run the user's script again.
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    )


def _end(process: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), process:
        process.kill()
    process.wait()


@atexit.register
def _end_all() -> None:
    while _idle:
        _end(_idle.pop())


def _serve() -> None:
    """The other process. It ends with an EOFError when its parent does."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # Python's own handler would wait for a hung decoder to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # The user's own limit is lower.
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while True:
        job, seconds = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(seconds, exit=True)
        if job:
            results = islice(_started(job), job.skipped, None)
        reply = _some(results)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()


def _started(job: _Job) -> Iterator[Any]:
    yield from job.decoder(*job.arguments)


def _some(results: Iterator[Any]) -> tuple[list[Any], bool, Exception | None]:
    """The next results, whether they are the last, and why if they are cut short."""
    some, size, due = [], 0, time.monotonic() + 1
    try:
        for result in results:
            some.append(result)
            size += getattr(result, "nbytes", 0)
            if size >= REPLY_BYTES or time.monotonic() > due:
                return some, False, None
    except BadInput as error:
        return some, True, error
    except MemoryError:
        return some, True, BadInput(f"takes more than {MAX_MEMORY // 2**30} GiB to decode")
    except Exception as error:  # On a damaged file, a decoder may raise anything.
        machine = isinstance(error, ImportError) or (isinstance(error, OSError) and error.errno)
        return some, True, OSError(str(error)) if machine else BadInput(f"the decoder failed: {error!r:.200}")
    return some, True, None
