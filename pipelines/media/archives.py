"""The files of a folder, a zip or a tar, streamed. Nothing is ever written under an entry's own name."""

import gzip
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

from tqdm import tqdm

from store import ReelfuseError

Entry = tuple[re.Match[str], IO[bytes]]

MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 2**30


def refuse_expansion(archive: Path, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * archive.stat().st_size):
        raise ReelfuseError(
            f"{archive.name} unpacks to more than {ALWAYS_ALLOWED_BYTES // 2**30} GiB, "
            f"and more than {MAX_EXPANSION} times its size."
        )


def refuse_zip_expansion(path: Path) -> None:
    """By the sizes that it states. What is wrong with any other file is for its reader to say."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        refuse_expansion(path, sum(entry.file_size for entry in archive.infolist()))


@contextmanager
def unpacked(path: Path, pattern: str, max_bytes: int) -> Iterator[Iterator[Entry]]:
    """Each file whose path ends in `pattern`, open until the next is taken. A tar's links are skipped."""

    def matching() -> Iterator[Entry]:
        for name, size, file in _files(path):
            if match := re.search(rf"(?:^|/){pattern}$", name, re.IGNORECASE):
                if size > max_bytes:
                    raise ReelfuseError(f"{name} is larger than {max_bytes / 2**20:,.0f} MiB.")
                yield match, file

    try:
        yield matching()
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ReelfuseError(
            f"{path} is cut short, damaged, or not a zip or tar archive ({error})."
        ) from error


def _files(path: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if path.is_dir():
        for one in tqdm(
            sorted(filter(Path.is_file, path.rglob("*"))), path.name, unit=" files", leave=False, disable=None
        ):
            with one.open("rb") as file:
                yield one.as_posix(), one.stat().st_size, file
        return
    with path.open("rb") as raw:
        magic = raw.read(2)
        raw.seek(0)
        if magic == b"PK":
            refuse_zip_expansion(path)
            with zipfile.ZipFile(raw) as archive:
                for entry in archive.infolist():
                    with archive.open(entry) as member:
                        yield entry.filename.replace("\\", "/"), entry.file_size, member
            return
        with tqdm.wrapattr(
            raw, "read", path.stat().st_size, desc=path.name, leave=False, disable=None
        ) as counted:
            stream = cast(Any, counted)
            if magic == b"\x1f\x8b":
                stream = gzip.GzipFile(fileobj=stream)
            with tarfile.open(fileobj=stream, mode="r|", bufsize=2**16) as tar:
                for info in tar:
                    refuse_expansion(path, info.offset_data + info.size)
                    if info.isfile() and (content := tar.extractfile(info)):
                        yield info.name, info.size, content
            # gzip checks its checksum only at the very end.
            while stream.read(2**20):
                refuse_expansion(path, stream.tell())
