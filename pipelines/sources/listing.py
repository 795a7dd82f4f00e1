"""The files of a media folder, less what systems, tools and the project itself leave in it."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from store import ReelfuseError
from store.reader import FOLDER

Kind = Literal["image", "audio", "video", "text"]

# HEIC cannot be decoded. Its rows are better seen in `failures` than left out.
SUFFIXES: dict[Kind, str] = {
    "image": "jpg jpeg jfif png webp gif bmp tif tiff avif jp2 ppm pgm heic",
    "audio": "wav mp3 flac ogg oga opus m4a aac ac3 aif aiff au caf amr wma wv",
    "video": "mp4 m4v mov mkv webm avi mpg mpeg mts m2ts flv wmv ogv 3gp mxf",
    "text": "txt md",
}
_KINDS = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes.split()}
_CLUTTER = re.compile(
    r"\..*|~\$.*|__macosx|__pycache__|@eadir|\$recycle\.bin|system volume information|lost\+found"
    r"|thumbs\.db|desktop\.ini|(readme|licen[cs]e)\.(txt|md)",
    re.IGNORECASE | re.DOTALL,
)
_OF_THE_PROJECT = re.compile(rf"{FOLDER}|splits|reelfuse\.toml|report\.(html|md|tex)|requirements\.txt")


def kind_of(name: str) -> Kind | None:
    _, dot, suffix = name.rpartition(".")
    return _KINDS.get(suffix.lower()) if dot else None


def list_files(root: Path, project: Path, exclude: Sequence[str]) -> list[str]:
    """Paths from `root`, sorted. No file is opened, and only links and folders are asked for their status."""
    project = project.resolve()
    patterns = [pattern.replace("\\", "/").removeprefix("./").rstrip("/") for pattern in exclude]

    def walk(start: str, trail: list[Path]) -> Iterator[str]:
        here = trail[-1]
        ours = here == project
        with os.scandir(here) as found:
            entries = list(found)
        for entry in entries:
            name = start + entry.name
            if _CLUTTER.fullmatch(entry.name) or (ours and _OF_THE_PROJECT.fullmatch(entry.name)):
                continue
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                continue
            if entry.is_dir():
                real = Path(entry).resolve()
                circles = any(above.is_relative_to(real) for above in trail)
                if not circles and not (real / "pyvenv.cfg").exists():
                    yield from walk(f"{name}/", [*trail, real])
            elif entry.is_symlink() and not Path(entry).suffix and not Path(entry).exists():
                raise ReelfuseError(
                    f"The link {name} leads nowhere. Mount its folder, or name it in `exclude`."
                )
            else:
                yield name

    if root.resolve() == project / FOLDER:
        raise ReelfuseError(f"{FOLDER}/ is the project's store. Rename the folder of media.")
    try:
        return sorted(walk("", [root.resolve()]))
    except OSError as error:
        raise ReelfuseError(
            f"The folder {error.filename} cannot be listed ({error.strerror}). "
            "A `path` starts from the project's folder. What the store already holds is kept."
        ) from error
