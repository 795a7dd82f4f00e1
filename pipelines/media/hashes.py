"""Files' content hashes, remembered until a file's size, mtime or ctime changes."""

import os
import sqlite3
import stat
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from platformdirs import user_cache_path

from pipelines.concurrency import map_ahead
from pipelines.media import BadInput
from store import ReelfuseError
from store.hashing import hash_file, hash_values

MISSING = "no such file"
# Within one tick of a file system's clock, a file could change again and keep its stamp.
SETTLED_NS = 2 * 10**9


def hash_files(root: Path, paths: Sequence[str], max_bytes: float = float("inf")) -> list[str | BadInput]:
    """Each file's hash, or why it has none. `root` is the folder that keeps the memory."""
    stamps = [_stamp(path, max_bytes) for path in paths]
    hashes: dict[str, str | BadInput] = {}
    (root / ".cache").mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(root / ".cache" / "hashes.sqlite", timeout=60)) as db:
        db.execute(
            "CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp TEXT, hash TEXT) WITHOUT ROWID"
        )
        unknown = {}
        db.execute("BEGIN")
        for path, stamp in zip(paths, stamps, strict=True):
            if isinstance(stamp, BadInput):
                hashes[path] = stamp
            elif row := db.execute(
                "SELECT hash FROM files WHERE path = ? AND stamp = ?", (path, stamp)
            ).fetchone():
                hashes[path] = row[0]
            else:
                unknown[path] = stamp
        db.commit()
        hashes |= zip(unknown, map_ahead(_hash, unknown, workers=4), strict=True)
        learnt = [
            (p, stamp, hashes[p]) for p, stamp in unknown.items() if stamp and isinstance(hashes[p], str)
        ]
        with suppress(sqlite3.OperationalError), db:  # On a full disk, they are only hashed again.
            db.executemany("REPLACE INTO files VALUES (?, ?, ?)", learnt)
    return [hashes[path] for path in paths]


def hash_path(path: Path) -> str | None:
    """The hash of a file, or of a folder's names and files but for hidden ones; None if it is not there.

    It is remembered in the user's cache, since many projects may share one large model or archive.
    """
    root = user_cache_path("reelfuse")
    if not path.is_dir():
        [found] = hash_files(root, [str(path.resolve())])
        return found if isinstance(found, str) else None
    names = sorted(one.relative_to(path) for one in path.rglob("*") if one.is_file())
    names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    hashes = hash_files(root, [str(path / name) for name in names])
    return hash_values([name.as_posix() for name in names], [str(one) for one in hashes])


def too_large(max_bytes: float) -> BadInput:
    return BadInput(f"larger than {max_bytes / 2**30:.0f} GiB")


def changed(file: str) -> ReelfuseError:
    return ReelfuseError(f"{file} changed while it was being encoded. Run again; finished rows are kept.")


def _stamp(path: str, max_bytes: float) -> str | BadInput:
    """Empty for a file that is too new to be trusted."""
    try:
        status = os.stat(path)  # noqa: PTH116 - several times faster, and called for every row
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return BadInput(MISSING)
    except OSError as error:
        return _unreadable(error)
    if not stat.S_ISREG(status.st_mode):
        return BadInput("not a file")
    if status.st_size > max_bytes:
        return too_large(max_bytes)
    settled = time.time_ns() - status.st_ctime_ns > SETTLED_NS
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if settled else ""


def _hash(path: str) -> str | BadInput:
    try:
        return hash_file(path)
    except OSError as error:
        return _unreadable(error)


def _unreadable(error: OSError) -> BadInput:
    return BadInput(f"cannot be read ({error.strerror})")
