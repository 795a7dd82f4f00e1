"""Decoders that go wrong in native code, as real ones do on a rare file. A file's name says how."""

import ctypes
import os
import signal
from pathlib import Path

from pipelines.media import stills

of_picture = stills.of_picture


def moody(path, *options):
    name = Path(path).stem
    if name == "crash":
        ctypes.string_at(0)
    if name == "hang":
        ctypes.PyDLL(None).sleep(3600)  # With the interpreter's lock held.
    if name == "greed":
        bytearray(8 * 2**30)
    if name == "odd":
        raise ZeroDivisionError
    return of_picture(path, *options)


def killed_once(marker, count):
    for number in range(count):
        if number == count // 2 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        yield _Large(number)


class _Large(int):
    nbytes = 2**19
