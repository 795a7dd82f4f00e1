"""Files that appear whole or not at all."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ABANDONED_SECONDS = 3600


def move_into_place(draft: Path, path: Path) -> None:
    """Rename a finished file so that it survives a power cut under its new name."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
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


def remove_abandoned_drafts(folder: Path) -> None:
    """Those that `replacing` left in a folder, or one below it, when its process was killed."""
    name = f".{'[0-9a-f]' * 32}.draft"
    for draft in [*folder.glob(name), *folder.glob(f"*/{name}")]:
        with suppress(FileNotFoundError):
            if draft.is_file() and time.time() - draft.stat().st_mtime > ABANDONED_SECONDS:
                draft.unlink()
