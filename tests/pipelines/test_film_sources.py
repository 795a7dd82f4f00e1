"""MovieLens, IMDb's bulk files and cinemagoer, from files that the user has."""

import gzip
import subprocess
import sys
import zlib
from datetime import datetime

import pytest

from store import ReelfuseError
from tests.projects import BIN
from tests.services import bulk_files, imdb_id, zipped

FLAGS = "|".join("0001100000000000000")
RELEASES = {
    "100k": {
        "ml-100k/u.item": f"7|Misérables, Les (1995)|01-Jan-1995||http://x|{FLAGS}\n".encode("latin-1"),
        "ml-100k/u.data": "3\t7\t4\t881250949\n",
        "ml-100k/u.user": "3|25|F|artist|02139\n",
    },
    "1m": {
        "ml-1m/movies.dat": "7::Misérables, Les (1995)::Animation|Children's\n".encode("latin-1"),
        "ml-1m/ratings.dat": "3::7::4::881250949\n",
        "ml-1m/users.dat": "3::F::25::2::02139\n",
    },
    "10m": {
        "ml-10M100K/movies.dat": "7::Misérables, Les (1995)::Animation|Children's\r\n",
        "ml-10M100K/ratings.dat": "3::7::4::881250949\n",
        "ml-10M100K/tags.dat": '3::7::so "good", a::b::881250949\n',
    },
    "25m": {
        "ml-25m/movies.csv": 'movieId,title,genres\n7,"Misérables, Les (1995)",Animation|Children\'s\n',
        "ml-25m/ratings.csv": "userId,movieId,rating,timestamp\n3,7,4.0,881250949\n",
        "ml-25m/tags.csv": 'userId,movieId,tag,timestamp\n3,7,"so ""good"", a::b",881250949\n',
        "ml-25m/links.csv": "movieId,imdbId,tmdbId\n7,113828,\n",
        "__MACOSX/ml-25m/._movies.csv": "junk",
    },
}
WHEN = datetime(1997, 12, 4, 15, 55, 49)
TABLES = {
    "movies": ("id, title, genres", ("7", "Misérables, Les (1995)", ["Animation", "Children's"]), RELEASES),
    "ratings": ("user_id, movie_id, rating, time", ("3", "7", 4.0, WHEN), RELEASES),
    "users": ("id, gender, age, occupation, zip", ("3", "F", 25, "artist", "02139"), ["100k", "1m"]),
    "tags": ("user_id, movie_id, tag, time", ("3", "7", 'so "good", a::b', WHEN), ["10m", "25m"]),
    "links": ("id, imdb_id, tmdb_id", ("7", "0113828", None), ["25m"]),
}


def movielens(folder, path, table, columns):
    folder.write("reelfuse.toml", f'[datasets.t]\nsource = "movielens"\npath = "{path}"\ntable = "{table}"')
    folder.build()
    return folder.sql(f"SELECT {columns} FROM t")


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("path", ["ml.zip", "ml"])
def test_every_release_gives_the_same_tables_from_a_zip_or_a_folder(folder, release, path):
    folder.write("ml.zip", zipped(RELEASES[release]))
    for name, content in RELEASES[release].items():
        folder.write(f"ml/{name}", content)
    for table, (columns, row, releases) in TABLES.items():
        if release in releases:
            assert movielens(folder, path, table, columns) == [row]
        else:
            with pytest.raises(ReelfuseError, match=f"no {table} file"):
                movielens(folder, path, table, columns)


@pytest.mark.parametrize(
    ("path", "table", "rows"),
    [
        ("ml-100k", "movies", 1682),
        ("ml-100k", "ratings", 100_000),
        ("ml-100k", "users", 943),
        ("ml-1m-part.zip", "movies", 3883),
        ("ml-1m-part.zip", "users", 6040),
        ("ml-20m", "movies", 27_278),
        ("ml-latest-small", "ratings", 100_836),
        ("ml-latest-small", "tags", 3683),
    ],
)
def test_the_real_releases_have_their_published_rows(folder, shared_data, path, table, rows):
    assert movielens(folder, shared_data / "movielens" / path, table, "count(*)") == [(rows,)]
    if table == "movies":
        assert ("Misérables, Les (1995)",) in folder.sql("SELECT title FROM t")


def looked_up(folder, ids, source, path):
    settings = f'[datasets.found]\nsource = "{source}"\nfilms = "items"\npath = "{path}"'
    folder.table("id,imdb_id\n" + "".join(f"{n},{one}\n" for n, one in enumerate(ids)), settings).build()
    return folder.sql("SELECT * EXCLUDE (split, fetched) FROM found ORDER BY id")


@pytest.fixture
def bulk(folder):
    for name, text in bulk_files(range(1, 3000)).items():
        folder.write(f"imdb/{name}.tsv.gz", gzip.compress(text.encode()))
    return folder


def test_every_spelling_of_an_id_is_the_same_film(bulk):
    rows = looked_up(bulk, ["100001", "0100001", "tt0100001", "", f"tt{imdb_id(11)}"], "imdb", "imdb")
    assert [row[:2] for row in rows] == [("0100001", '"Film 1'), ("10000011", '"Film 11')]
    with pytest.raises(ReelfuseError, match="'nm0000001' in imdb_id, not an IMDb id"):
        looked_up(bulk, ["nm0000001"], "imdb", "imdb")


def test_a_bulk_file_that_is_cut_short_is_an_error(bulk):
    file = bulk.path / "imdb/title.principals.tsv.gz"
    packer = zlib.compressobj(wbits=31)
    whole_lines = b"".join(gzip.decompress(file.read_bytes()).splitlines(keepends=True)[:50])
    file.write_bytes(packer.compress(whole_lines) + packer.flush(zlib.Z_FULL_FLUSH))
    with pytest.raises(ReelfuseError, match=r"(?i)gzip|cut short"):
        looked_up(bulk, [imdb_id(2990)], "imdb", "imdb")


def test_cinemagoer_gives_what_the_bulk_files_do_for_the_real_excerpts(folder, shared_data):
    for file in (shared_data / "services/imdb").iterdir():
        folder.write(f"imdb/{file.name}.gz", gzip.compress(file.read_bytes()))
    importer = [sys.executable, BIN / "s32cinemagoer.py", "imdb", "sqlite:///films.db"]
    subprocess.run(importer, cwd=folder.path, check=True, capture_output=True)
    lines = (shared_data / "services/imdb/title.basics.tsv").read_text().splitlines()[1:]
    ids = [line.split()[0] for line in lines] + ["tt0000001"]
    ours = looked_up(folder, ids, "imdb", shared_data / "services/imdb")
    theirs = looked_up(folder, ids, "cinemagoer", "films.db")
    assert sum(bool(row[-1]) for row in ours) > 40
    for (*facts, directors, writers, cast), (*same, some_directors, some_writers, same_cast) in zip(
        ours, theirs, strict=True
    ):
        assert (facts, cast) == (same, same_cast)
        # cinemagoer gives only the principal ones, where a film has any.
        assert {*(some_directors or [])} <= {*(directors or [])}
        assert {*(some_writers or [])} <= {*(writers or [])}


def test_a_missing_extra_gives_the_install_command(bulk, monkeypatch):
    monkeypatch.setitem(sys.modules, "imdb", None)
    with pytest.raises(ReelfuseError, match=r"pip install 'reelfuse\[imdb\]'"):
        looked_up(bulk, ["1"], "cinemagoer", "imdb")
