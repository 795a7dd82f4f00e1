"""Sources `mmimdb-archive` and `mmimdb`: MM-IMDb as it was published."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipelines.films import schema
from pipelines.media import MAX_BYTES
from pipelines.media.files import local_path
from pipelines.sources.columns import SPLIT_OF, find
from pipelines.sources.reading import Reading, numbered
from pipelines.sources.source import Names, Source
from store import ReelfuseError

PUBLISHED_MD5 = "38e154264b3771f70840c6cb5f170a93"
PUBLISHED_BYTES = 8_693_248_518
ENTRIES = r"(?:split\.json|dataset/((?:tt)?\d+)\.(json|jpe?g))"
FILE_COLUMNS = {
    **dict.fromkeys(["id", "split", "record", "poster"], "VARCHAR"),
    **dict.fromkeys(["width", "height"], "BIGINT"),
}


class ArchiveSource(Source):
    """Each film's record as it is, its poster and its split, in one pass over the archive."""

    terms = (
        "MM-IMDb (Arevalo, Solorio, Montes-y-Gómez and González, 2017). Its records are IMDb's and its "
        "posters are their studios': for non-commercial research."
    )

    keeps_media = True

    path: str | None = None
    url: str = "https://archive.org/download/mmimdb/mmimdb.tar.gz"
    md5: str | None = None

    @property
    def description(self) -> str:
        return self.path or "the MM-IMDb archive"

    def files(self, folder: Path) -> list[Path]:
        return [local_path(folder, self.path)] if self.path else []

    def read(self, reading: Reading) -> str:
        from pipelines.media import library
        from pipelines.media.archives import unpacked

        origin = self._origin(reading)
        seen: set[tuple[str | None, str]] = set()
        films: dict[str, dict[str, Any]] = {}

        def records() -> Iterator[dict[str, Any]]:
            with unpacked(origin, ENTRIES, MAX_BYTES) as files:
                for match, file in files:
                    film, kind = (
                        schema.imdb_id(match[1]),
                        "poster" if "jp" in (match[2] or "").lower() else "json",
                    )
                    if (film, kind) in seen:
                        raise ReelfuseError(
                            f"It has {match[0].lstrip('/')} twice. Name one copy of MM-IMDb as `path`."
                        )
                    seen.add((film, kind))
                    if not match[1]:
                        for one, split in read_split(file.read()).items():
                            films.setdefault(one, {})["split"] = split
                    elif film and kind == "poster":
                        films.setdefault(film, {}).update(
                            library.keep_as_is(reading.writer.root, file.read())._asdict()
                        )
                    elif film:
                        yield {"id": film, "record": json.dumps(_parsed(file.read(), match.string))}

        kept = reading.table(records(), FILE_COLUMNS)
        if not any("split" in film for film in films.values()):
            raise ReelfuseError(
                "There is no split.json in it. MM-IMDb has that beside a folder named dataset."
            )
        if lacking := sorted(
            one for one, film in films.items() if "split" in film and (one, "json") not in seen
        ):
            raise ReelfuseError(
                f"{len(lacking):,} films of split.json have no record, such as dataset/{lacking[0]}.json."
            )
        rest = reading.table(({"id": one, **film} for one, film in films.items()), FILE_COLUMNS)
        columns = "id, rest.split, kept.record, rest.poster, rest.width, rest.height"
        return numbered(
            reading.kept(f"SELECT {columns} FROM {kept} kept LEFT JOIN {rest} rest USING (id) ORDER BY id")
        )

    def _origin(self, reading: Reading) -> Path:
        from pipelines.web import transfers

        if not self.path:
            return transfers.fetch(reading.writer.root, self.url, self.md5 or PUBLISHED_MD5)
        # Any other size is some other archive in the same layout, such as one that `export` wrote.
        [path] = self.existing_files(reading.folder)
        md5 = self.md5 or (PUBLISHED_MD5 if path.stat().st_size == PUBLISHED_BYTES else None)
        if md5 and path.is_file() and transfers.md5_of(path) != md5.lower():
            raise ReelfuseError(f"It does not have the MD5 {md5}, so it is damaged. Get it again.")
        return path


class MmImdbSource(Source):
    """The archive's films in the schema that both recipes share."""

    archive: str = "archive"
    labels: Names = ["genres"]

    @property
    def description(self) -> str:
        return "MM-IMDb"

    @property
    def upstream(self) -> list[str]:
        return [self.archive]

    def read(self, reading: Reading) -> str:
        find("record", reading.writer.manifest.datasets[self.archive].columns, "archive")
        films = reading.rows(f"FROM {reading.dataset(self.archive)}")
        rows = (schema.row_of(film["id"], film["split"], json.loads(film["record"]), film) for film in films)
        return numbered(reading.table(rows, schema.COLUMNS))


def read_split(content: bytes) -> dict[str, str]:
    """Each film's split, from MM-IMDb's split.json."""
    splits: dict[str, str] = {}
    for name, films in _parsed(content, "split.json").items():
        if not (split := SPLIT_OF.get(name.lower())) or not isinstance(films, list):
            raise ReelfuseError(f"split.json has '{name}', where train, dev and test should each list ids.")
        for one in films:
            if not (film := schema.imdb_id(one)) or splits.setdefault(film, split) != split:
                raise ReelfuseError(f"split.json has '{one}', which is not an IMDb id or is in two splits.")
    return splits


def _parsed(content: bytes, name: str) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(content), dict):
            return value
    except (ValueError, RecursionError) as error:
        raise ReelfuseError(f"{name} is not JSON: {error}") from error
    raise ReelfuseError(f"{name} is not a JSON object.")
