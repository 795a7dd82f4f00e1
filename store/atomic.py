"""Files and folders that appear whole or not at all."""

import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

ABANDONED_SECONDS = 3600


def move_into_place(draft: Path, path: Path) -> None:
    """Rename a finished file so that it survives a power cut under its new name."""
    _flush(draft)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(path)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        move_into_place(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """The same for a folder that is new or empty. What a killed process left of it is cleared first."""
    draft = path.with_name(f".{path.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def made_once(folder: Path, make: Callable[[Path], object]) -> Path:
    """A folder in a cache that processes share. If it is there, it is whole."""
    with FileLock(folder.with_name(f"{folder.name}.lock")):
        if not folder.exists():
            with replacing_folder(folder) as draft:
                make(draft)
                for file in filter(Path.is_file, draft.rglob("*")):
                    _flush(file)
    return folder


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def remove_abandoned_drafts(folder: Path) -> None:
    """Those that `replacing` left in a folder, or one below it, when its process was killed."""
    name = f".{'[0-9a-f]' * 32}.draft"
    for draft in [*folder.glob(name), *folder.glob(f"*/{name}")]:
        with suppress(FileNotFoundError):
            if draft.is_file() and time.time() - draft.stat().st_mtime > ABANDONED_SECONDS:
                draft.unlink()
