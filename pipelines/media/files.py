"""Which file a cell means, and what is in it."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from platformdirs import user_cache_path

from pipelines.media import BadInput, downloads, objects
from pipelines.media.hashes import changed, hash_files
from pipelines.media.isolation import isolated
from pipelines.web.errors import public
from store.buckets import is_object
from store.hashing import hash_file

T = TypeVar("T")

MAX_FILE_BYTES = 64 * 2**30
MEDIA = "media"
"""The store's folder for the posters that sources bring in."""


class Located(NamedTuple):
    """A file with its hash, or else the reason that there is none."""

    path: str | None
    hash: str | None
    reason: str | None


@dataclass(frozen=True)
class Locator:
    root: Path
    """The store, which holds the downloads and remembers the hashes."""
    folders: Sequence[Path]
    """Where relative paths start. A join of several tables has several."""

    def locate(self, cells: Sequence[str]) -> list[Located]:
        paths = [self._path(cell) for cell in cells]
        local = [path for path in paths if isinstance(path, str) and not is_object(path)]
        remote = [path for path in paths if isinstance(path, str) and is_object(path)]
        memory = self.root if os.access(self.root, os.W_OK) else user_cache_path("reelfuse")
        hashes = dict(zip(local, hash_files(memory, local, MAX_FILE_BYTES), strict=True))
        hashes |= zip(remote, objects.hash_objects(remote, MAX_FILE_BYTES), strict=True)
        located = []
        for cell, path in zip(cells, paths, strict=True):
            found = hashes[path] if isinstance(path, str) else path
            if isinstance(found, BadInput):
                located.append(Located(None, None, explain(str(found), cell)))
            else:
                located.append(Located(str(path), found, None))
        return located

    def _path(self, cell: str) -> str | BadInput:
        if is_object(cell):
            return cell
        if downloads.is_url(cell):
            refusal = downloads.refusal(self.root, cell)
            return BadInput(refusal) if refusal else str(downloads.stored_at(self.root, cell))
        # os.path, since pathlib would take longer than the rest of a run with nothing to do.
        relative = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111
        paths = [os.path.join(folder, relative) for folder in self.folders]  # noqa: PTH118
        if len(paths) > 1:
            paths = list({os.path.realpath(path) for path in paths if Path(path).exists()}) or paths[:1]
        return paths[0] if len(paths) == 1 else BadInput("in the folders of several of the joined tables")


def local_path(folder: Path, path: str) -> Path:
    """A path as the project file writes it."""
    return folder / Path(path.replace("\\", "/")).expanduser()


def shown(cell: str) -> str:
    return public(cell) if "://" in cell else cell[:300]


def explain(cause: str, cell: str) -> str:
    return f"{cause}: {shown(cell)}"


def decoded(path: str, expected_hash: str, decoder: Callable[..., Iterable[T]], *options: Any) -> Iterator[T]:
    """What `decoder(path, *options)` yields. The file must still have the hash that its vector gets."""
    with ExitStack() as held:
        if is_object(path):
            copy = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="reelfuse-")), "object")
            objects.download(path, expected_hash, copy)
            path, expected_hash = str(copy), hash_file(copy)
        yield from isolated(decoder, str(Path(path).absolute()), *options, size=Path(path).stat().st_size)
        if hash_file(path) != expected_hash:
            raise changed(path)
