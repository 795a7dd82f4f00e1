"""Archives in MM-IMDb's published layout."""

import csv
import io
import json
import os
import tarfile
from itertools import cycle

from pipelines.films.genres import GENRES


def write_tar(path, files, level=1):
    with tarfile.open(path, "w:gz", compresslevel=level) as tar:
        for name, content in files:
            data = content if isinstance(content, bytes) else json.dumps(content, indent=4).encode()
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(data), 1_500_000_000
            tar.addfile(entry, io.BytesIO(data))
    return path


def full_size(data, cast=0, poster_bytes=0):
    """The real split.json. Its ids that the sample lacks borrow another film's record and poster."""
    split = (data / "mmimdb/split.json").read_bytes()
    with (data / "movies/movies.csv").open(encoding="utf-8", newline="") as file:
        films = {film["imdb_id"]: film for film in csv.DictReader(file)}
    ids = [one for some in json.loads(split).values() for one in some]
    for one, spare, genre in zip(ids, cycle(films.values()), cycle([*GENRES, "News"]), strict=False):
        film = films.get(one, spare)
        people = [*film["cast"].split("|"), *(f"Extra {one} {n}" for n in range(cast))]
        record = {
            "title": film["title"],
            "plot": [film["plot"][:20], film["plot"]],
            "genres": film["genres"].split("|") if one in films else [genre],
            "cast": [{"name": name, "canonical name": name[::-1]} for name in people],
        }
        poster = (data / "movies" / film["poster"]).read_bytes()
        yield f"mmimdb/dataset/{one}.json", record
        yield f"mmimdb/dataset/{one}.jpeg", poster + os.urandom(max(0, poster_bytes - len(poster)))
    yield "mmimdb/split.json", split
