"""MM-IMDb at its real size: the crawl's pace, the join of IMDb's files, and the archive's import."""

import argparse
import bisect
import tempfile
from pathlib import Path

import duckdb

import store
from benchmarks.harness import REELFUSE, processor, report, timed
from pipelines.recipes import recipe
from tests.archives import full_size, write_tar
from tests.services import Services

TITLES, PRINCIPALS, NAMES = 11_000_000, 90_000_000, 14_000_000
TT, NM = "printf('tt%07d', i + 1)", "printf('nm%07d', hash({}) % " + f"{NAMES})"
BULK = {
    "title.basics": (
        TITLES,
        f"{TT} tconst, 'movie' titleType, '\"Title ' || i primaryTitle, 'T' || i originalTitle, "
        "0 isAdult, 1900 + i % 125 startYear, NULL endYear, "
        "60 + i % 90 runtimeMinutes, 'Action,Drama' genres",
    ),
    "title.ratings": (1_600_000, f"{TT} tconst, i % 100 / 10 averageRating, i % 9999 numVotes"),
    "title.crew": (
        TITLES,
        f"{TT} tconst, {NM.format('i')} directors, {NM.format('i, 1')} || ',' || {NM.format('i, 2')} writers",
    ),
    "title.principals": (
        PRINCIPALS,
        f"printf('tt%07d', i * {TITLES} // {PRINCIPALS} + 1) tconst, i % 9 ordering, "
        f"{NM.format('i')} nconst, 'actor' category, NULL job, '[\"Self\"]' AS characters",
    ),
    "name.basics": (
        NAMES,
        "printf('nm%07d', i) nconst, 'Person ' || i primaryName, NULL birthYear, NULL deathYear, "
        "'actor,writer' primaryProfession, 'tt0000001,tt0000002' knownForTitles",
    ),
}


def crawl(folder, _):
    """Each reply takes 0.4 s, so one connection could not reach either limit."""
    for per_minute, films, connections in [(200, 250, 3), (3000, 1000, 32)]:
        with Services(films) as services:
            project = folder / str(per_minute)
            project.mkdir()
            settings = services.settings(recipe("mmimdb-fresh"), per_minute)
            (project / "reelfuse.toml").write_text(
                settings.replace('"wikipedia"\nfilms', f'"wikipedia"\nconnections = {connections}\nfilms')
            )
            timed(REELFUSE, "run", "wikidata", cwd=project)
            services.latency = 0.4
            timed(REELFUSE, "run", "wikipedia", cwd=project)
            times = services.times("/w/")
        rate = 60 * (len(times) - 1) / (times[-1] - times[0])
        window = 60 if times[-1] - times[0] > 60 else 6
        busiest = max(bisect.bisect_left(times, start + window) - n for n, start in enumerate(times))
        limit = per_minute * window // 60
        report(
            f"crawl limited to {per_minute} a minute",
            f"{rate / per_minute:.1%} of it; busiest {window} s: {busiest} of {limit}",
        )


def join(folder, data):
    for name, (rows, columns) in BULK.items():
        options = r"DELIMITER '\t', QUOTE '', ESCAPE '', NULLSTR '\N'"
        duckdb.execute(
            f"COPY (SELECT {columns} FROM range({rows}) t(i)) TO '{folder / name}.tsv.gz' ({options})"
        ).fetchall()
    settings = recipe("mmimdb-fresh").replace('# path = "ml-20m.zip"', f'path = "{data}/movielens/ml-20m"')
    (folder / "reelfuse.toml").write_text(settings.replace('# path = "imdb"', 'path = "."'))
    run = timed(REELFUSE, "run", "imdb", cwd=folder)
    [(films,)] = store.open(folder).sql('SELECT count("cast") FROM imdb').fetchall()
    report(f"IMDb's files joined to {films:,} films", f"{run.seconds:.0f} s, {run.peak_mb:,.0f} MB")


def archive(folder, data):
    size = (
        write_tar(folder / "mmimdb.tar.gz", full_size(data, cast=150, poster_bytes=330_000), level=0)
        .stat()
        .st_size
    )
    (folder / "reelfuse.toml").write_text(recipe("mmimdb").replace("# path =", "path ="))
    run = timed(REELFUSE, "run", "datasheet", cwd=folder)
    [(films,)] = store.open(folder).sql("SELECT count(poster) FROM movies").fetchall()
    report(
        f"a {size / 1e9:.1f} GB archive of {films:,} films imported",
        f"{run.seconds:.0f} s, {run.peak_mb:,.0f} MB",
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="a folder with movies/, mmimdb/split.json and movielens/ml-20m/")
parser.add_argument("--only", choices=["crawl", "join", "archive"])
arguments = parser.parse_args()
print(f"On {processor()}\n")
for part in (crawl, join, archive):
    if arguments.only in (None, part.__name__):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch), arguments.data.resolve())
