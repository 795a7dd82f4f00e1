"""Source `folder`: a directory of media, with a subfolder for each class or with metadata files."""

import logging
import posixpath
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_cache_path
from pydantic import Field

from pipelines.media.files import local_path
from pipelines.media.hashes import hash_files
from pipelines.sources import sidecars
from pipelines.sources.layout import columns_by_folder
from pipelines.sources.listing import SUFFIXES, Kind, kind_of, list_files
from pipelines.sources.reading import ROW, Reading, numbered
from pipelines.sources.sidecars import FILE_NAME, METADATA, PATH_COLUMN
from pipelines.sources.source import OR_ONE, Names, Source
from store import ReelfuseError
from store.hashing import hash_values
from store.quoting import identifier
from store.reader import FOLDER

log = logging.getLogger(__name__)

MAX_TEXT_BYTES = 2 * 2**20


class FolderSource(Source):
    path: str
    id: str = ""
    """A column of the metadata. Without one, a file's path is its id, whatever else comes or goes."""
    media: Annotated[list[Kind], OR_ONE] = Field([])
    exclude: Names = Field([])
    encoding: str | None = None

    @property
    def description(self) -> str:
        return f"the folder {self.path}"

    @property
    def id_column(self) -> str:
        return self.id or FILE_NAME

    def files(self, folder: Path) -> list[Path]:
        return [local_path(folder, self.path)]

    def media_folders(self, folder: Path) -> list[Path]:
        return self.files(folder)

    def watched(self, folder: Path) -> dict[str, Path]:
        return {self.description: local_path(folder, self.path)}

    def version(self, folder: Path, path: Path) -> str | None:
        """Of a picture, sound or video only the name is in a row. Its content is its embedding's to hash."""
        try:
            names = [name for name in self._listing(folder) if _matters(name)]
        except ReelfuseError:
            return None
        read = [f"{path}/{name}" for name in names if kind_of(name) in ("text", None)]
        contents = hash_files(user_cache_path("reelfuse"), read)
        return hash_values(names, list(map(str, contents)))

    def read(self, reading: Reading) -> str:
        [root], names = self.files(reading.folder), self._listing(reading.folder)
        captions = _captions(names)
        rows = self._rows(reading, root, names, captions)
        relation = reading.db.sql(f"FROM {rows}")
        taken = {name.lower() for name in relation.columns}
        paths = [FILE_NAME, *filter(PATH_COLUMN.fullmatch, relation.columns)]
        named = relation.select(", ".join(map(identifier, paths))).fetchall()
        items = sorted({row[0] for row in named})

        _note_mismatches(
            reading, root, names, items, {*chain.from_iterable(named), *map(captions.get, items)}
        )
        found, columns = self._found(reading, root, items, captions, taken)
        # Files come class by class, so the first few would be no use for a trial.
        order = f"md5({FILE_NAME}), {ROW}" if self.limit else ROW
        selected = ", ".join(["given.*", *(f"found.{identifier(name)}" for name in columns)])
        return reading.kept(
            f"SELECT {selected} FROM {rows} given JOIN {found} found USING ({FILE_NAME}) ORDER BY {order}"
        )

    def _listing(self, folder: Path) -> list[str]:
        [root] = self.files(folder)
        names = list_files(root, folder, self.exclude)
        if not any(map(_matters, names)):
            raise ReelfuseError(
                f"{root} has no picture, sound, video, text or metadata file outside the project's own "
                f"{FOLDER}/. If it is a drive, mount it. What the store already holds is kept."
            )
        for name in names:
            if not name.isascii() and (shown := name.encode(errors="replace").decode()) != name:
                raise ReelfuseError(f"The name of {shown} is not UTF-8. Rename it, or name it in `exclude`.")
        return names

    def _rows(self, reading: Reading, root: Path, names: list[str], captions: dict[str, str]) -> str:
        """The rows of the metadata files, and one for each item that has no such file above it."""
        tables = list(filter(METADATA.fullmatch, names))
        described = tuple(name[: name.rfind("/") + 1] for name in tables)
        parts = sidecars.read(reading, root, tables, self, self.encoding)
        if items := [name for name in self._items(names, captions) if not name.startswith(described)]:
            parts.append(reading.table(({FILE_NAME: name} for name in items), {FILE_NAME: "VARCHAR"}))
        if not parts:
            raise ReelfuseError(f"It has no {' or '.join(self.media)} file. Change `media`.")
        union = " UNION ALL BY NAME ".join(f"FROM {part}" for part in parts)
        return numbered(reading.kept(union))

    def _items(self, names: list[str], captions: dict[str, str]) -> list[str]:
        """Unless `media` says otherwise, a few texts among pictures are notes, and not items."""
        if self.media:
            paired = {text for name, text in captions.items() if kind_of(name) in self.media}
            return [name for name in names if kind_of(name) in self.media and name not in paired]
        paired = set(captions.values())
        files = [name for name in names if kind_of(name) and name not in paired]
        others = [name for name in files if kind_of(name) != "text"]
        return files if len(files) > 2 * len(others) else others

    def _found(
        self, reading: Reading, root: Path, items: list[str], captions: dict[str, str], taken: set[str]
    ) -> tuple[str, list[str]]:
        """What each path tells, as a table expression, and those of its columns that the metadata lacks."""
        by_folder = columns_by_folder({posixpath.dirname(name) for name in items})
        kinds = {*map(kind_of, items), *(["text"] if captions.keys() & items else [])}
        columns = [
            *next(iter(by_folder.values()), {}),
            *(kind for kind in SUFFIXES if kind in kinds),
            "folder",
        ]
        columns = [name for name in columns if name not in taken]

        def rows() -> Iterator[dict[str, Any]]:
            for name in items:
                kind, folder = kind_of(name), posixpath.dirname(name)
                file = name if kind == "text" else captions.get(name)
                text = self._text(reading, root / file) if file and "text" in columns else None
                yield {FILE_NAME: name, str(kind): name, "text": text, "folder": folder, **by_folder[folder]}

        return reading.table(rows(), dict.fromkeys([FILE_NAME, *columns], "VARCHAR")), columns

    def _text(self, reading: Reading, path: Path) -> str | None:
        from pipelines.sources.delimited import as_utf8

        try:
            if path.stat().st_size > MAX_TEXT_BYTES:
                raise ReelfuseError(f"It is larger than {MAX_TEXT_BYTES // 2**20} MiB.")
            return as_utf8(path, self.encoding, reading.writer).read_text(encoding="utf-8").strip() or None
        except (ReelfuseError, OSError) as error:
            log.warning(f"{reading.name}: the text of {path} is left blank. {error}")
            return None


def _note_mismatches(
    reading: Reading, root: Path, names: list[str], items: list[str], used: set[str | None]
) -> None:
    """Say which files have no row, and which rows have no file."""
    if left := [name for name in names if name not in used and not METADATA.fullmatch(name)]:
        reading.dropped = f"{len(left):,} files that are not items, such as {left[0]}"
    unlisted = sorted({*items} - {*names})
    if absent := [name for name in unlisted if "://" not in name and not local_path(root, name).exists()]:
        log.warning(f"{reading.name}: {len(absent):,} files in the metadata are missing, such as {absent[0]}")


def _matters(name: str) -> bool:
    return bool(kind_of(name) or METADATA.fullmatch(name))


def _captions(names: list[str]) -> dict[str, str]:
    """For each picture, sound or video that has one, the text beside it with the same stem."""
    texts = {name.rpartition(".")[0]: name for name in names if kind_of(name) == "text"}
    media = (name for name in names if kind_of(name) not in ("text", None))
    return {name: text for name in media if (text := texts.get(name.rpartition(".")[0]))}
