"""The `mmimdb-fresh` recipe, against stand-ins for its services."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from datetime import date

import pytest

from pipelines.films import genres, schema
from pipelines.sources.mmimdb import PUBLISHED_BYTES, ArchiveSource
from pipelines.sources.wikipedia import plot_section
from pipelines.web.client import Client
from store import ReelfuseError
from tests.projects import Folder
from tests.services import KEY, imdb_id, title


def film(folder, n, table="movies"):
    relation = folder.store.sql(f"FROM {table} WHERE id = '{imdb_id(n)}'")
    return next((dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()), None)


def test_without_a_key_the_films_come_from_movielens_imdb_and_wikipedia(fresh, services):
    assert "dropped 12 films without a poster" in fresh.cli("run")
    assert not services.times("/omdb")
    assert fresh.store.sql("FROM movies").columns == list(schema.COLUMNS)
    first = film(fresh, 1)
    assert {name: first[name] for name in list(schema.COLUMNS)[2:13]} == {
        "title": '"Film 1',
        "year": 1951,
        "runtime": 81,
        "rating": 5.1,
        "genres": ["Drama"],
        "directors": ["Person 2", "Person 1"],
        "writers": [],
        "cast": ["Person 4", "Person 3"],
        "plot": "Hero 1 sets out.\nShe returns.",
        "plot_imdb": None,
        "plot_wikipedia": "Hero 1 sets out.\nShe returns.",
    }
    assert (first["poster_width"], first["poster_height"]) == (61, 90)
    assert (fresh.path / first["poster"]).read_bytes().startswith(b"\xff\xd8")
    assert json.loads(first["sources"])["poster"] == [{"source": "wikipedia", "date": str(date.today())}]

    assert film(fresh, 2)["genres"] == ["Documentary"]
    assert film(fresh, 12)["genres"] == ["Action", "Adventure", "Comedy", "Family", "Romance"]
    assert [one["source"] for one in json.loads(film(fresh, 12)["sources"])["genres"]] == [
        "imdb",
        "movielens",
        "wikidata",
    ]
    assert film(fresh, 5)["plot"] is None
    assert film(fresh, 8)["title"] == "Film, The (8)"
    assert film(fresh, 10)["plot"].startswith("Hero 10")
    assert film(fresh, 11)["id"] == "10000011"
    assert [film(fresh, n) for n in (3, 4, 6, 9)] == [None] * 4
    assert dict(fresh.sql("SELECT split, count(*) FROM movies GROUP BY 1")) == pytest.approx(
        {"train": 14, "dev": 2, "test": 7}, abs=2
    )


def test_a_key_adds_imdbs_plots_in_their_own_column_and_reaches_no_file(fresh, services, monkeypatch, caplog):
    caplog.set_level("DEBUG", "urllib3")
    fresh.build()
    monkeypatch.setenv("OMDB_API_KEY", KEY)
    assert fresh.states()["omdb"].kind == "stale"
    services.overrides["/omdb"] = lambda _: (500, b"")
    output = fresh.cli("run", ok=False)
    services.overrides.clear()
    output += fresh.cli("run")
    assert (film(fresh, 3)["plot"], film(fresh, 3)["plot_imdb"]) == (None, "IMDb's story 3.")
    assert film(fresh, 5)["plot_imdb"] is None
    assert [json.loads(film(fresh, n)["sources"])["poster"][0]["source"] for n in (1, 7)] == [
        "omdb",
        "wikipedia",
    ]
    assert KEY not in output + caplog.text
    assert [
        path for path in fresh.path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ] == []
    fresh.edit("reelfuse.toml", 'plot = "wikipedia"', 'plot = "imdb"')
    fresh.build()
    assert fresh.sql("FROM movies WHERE plot IS DISTINCT FROM plot_imdb") == []


def test_a_wrong_key_is_named_at_once(fresh, services, monkeypatch):
    monkeypatch.setenv("OMDB_API_KEY", "wrong")
    with pytest.raises(ReelfuseError, match="does not accept the key in OMDB_API_KEY"):
        fresh.build("movielens", "omdb")
    assert len(services.times("/omdb")) <= 3


def test_a_spent_quota_stops_cleanly_and_the_next_run_goes_on(fresh, services, monkeypatch):
    monkeypatch.setenv("OMDB_API_KEY", KEY)
    services.quota = 20
    assert "16 of 36 are still to be fetched (today's quota is spent" in fresh.cli("run")
    assert fresh.states()["omdb"].kind == "stale"
    assert (
        "**Unfinished.** omdb"
        in (fresh.path / "data" / fresh.manifest.datasheets["datasheet"].file).read_text()
    )
    services.quota, services.log = 1000, []
    fresh.build()
    assert len(services.times("/omdb")) == 16
    assert {state.kind for state in fresh.states().values()} == {"fresh"}


IMPATIENT = """
from pipelines.web import client
from pipelines.cli import main
client.FIRST_WAIT, client.TIMEOUT = 0.005, (1, 1)
main(["run"])
"""


@pytest.mark.full
def test_faults_and_kills_give_the_same_dataset_and_a_second_run_asks_nothing(
    fresh, services, tmp_path, monkeypatch
):
    monkeypatch.setenv("OMDB_API_KEY", KEY)
    clean = Folder(shutil.copytree(fresh.path, tmp_path / "clean"))
    clean.build()
    requests = len(services.log)
    services.faulty, services.log, services.attempts = True, [], Counter()

    command = [sys.executable, "-c", IMPATIENT]
    for path in ("/w/api.php", "/images"):
        with subprocess.Popen(command, cwd=fresh.path) as run:
            while len(services.times(path)) < 15:
                assert run.poll() is None
                time.sleep(0.002)
            run.kill()
    subprocess.run(command, cwd=fresh.path, check=True)
    assert len(services.log) > 1.4 * requests
    assert fresh.sql("FROM movies") == clean.sql("FROM movies")

    services.log = []
    fresh.cli("run")
    (fresh.path / "data/manifest.json").unlink()
    fresh.build()
    assert services.log == []


def test_a_trial_is_not_fetched_again_and_leaves_the_whole_split_alone(fresh, services):
    fresh.edit("reelfuse.toml", "# limit = 200", "limit = 12")
    fresh.build()
    assert fresh.sql("SELECT count(*) FROM imdb") == [(12,)]
    fresh.edit("reelfuse.toml", "limit = 12", "")
    fresh.build()
    assert max(services.attempts.values()) == 1
    assert "".join(asked.get("query", "") for _, _, asked in services.log).count(imdb_id(1)) == 1


def test_since_fetches_older_answers_again(fresh, services):
    fresh.build("movielens", "wikidata")
    fresh.edit("reelfuse.toml", "[datasets.wikidata]\n", f"[datasets.wikidata]\nsince = {date.today()}\n")
    fresh.build("wikidata")
    assert len(services.times("/sparql")) == 1
    with sqlite3.connect(fresh.path / "data/answers.sqlite") as db:
        db.execute("UPDATE answers SET day = '2020-01-01'")
    fresh.edit("reelfuse.toml", f"since = {date.today()}", "since = 2021-01-01")
    fresh.build("wikidata")
    assert len(services.times("/sparql")) == 2


def test_a_film_that_cannot_be_fetched_is_not_taken_for_one_with_no_plot(fresh, services):
    services.overrides["/w/"] = lambda asked: asked["titles"] == title(1) and (503, b"")
    with pytest.raises(
        ReelfuseError, match=r"1 of 30 are still to be fetched \(HTTP 503\).*allow_missing = 1"
    ):
        fresh.build()
    fresh.edit("reelfuse.toml", "[datasets.wikipedia]\n", "[datasets.wikipedia]\nallow_missing = 1\n")
    fresh.build()
    assert film(fresh, 1) is None
    services.overrides.clear()
    fresh.build()
    assert film(fresh, 1)["plot"]


def test_a_service_that_is_down_is_given_up_on(fresh, services):
    services.overrides["/w/"] = lambda _: (403, b"")
    with pytest.raises(ReelfuseError, match="30 of 30"):
        fresh.build()
    assert len(services.times("/w/")) < 20


def test_a_poster_url_from_a_reply_cannot_lead_to_loopback(fresh, services):
    fresh.edit("reelfuse.toml", "allow_private_urls = true", "")
    with pytest.raises(ReelfuseError, match="a private address"):
        fresh.build()
    assert not services.times("/images")


def test_the_published_split_is_kept_for_the_films_that_it_covers(fresh):
    fresh.write(
        "split.json", json.dumps({"train": [], "dev": [imdb_id(1)], "test": [f"tt{imdb_id(2)}", "0000001"]})
    )
    fresh.edit("reelfuse.toml", "# published_split", "published_split")
    fresh.build()
    assert [film(fresh, n)["split"] for n in (1, 2)] == ["dev", "test"]
    assert fresh.sql("FROM movies WHERE split IS NULL") == []


@pytest.mark.parametrize(
    "reply",
    [
        {"query": {"pages": [{"title": "x", "missing": True}]}},
        {"query": {"pages": [{"extract": "== Plot ==\nA.", "pageprops": {"disambiguation": ""}}]}},
        {"query": {"pages": [{"extract": "== Plot ==\nThe novel.", "pageprops": {"wikibase_item": "Q7"}}]}},
        {
            "query": {
                "redirects": [{"to": "Series", "tofragment": "Film"}],
                "pages": [{"extract": "== Plot ==\nA."}],
            }
        },
    ],
)
def test_another_works_article_gives_no_plot(fresh, services, reply):
    services.overrides["/w/"] = lambda _: (200, reply)
    fresh.build("movielens", "wikidata", "wikipedia")
    assert fresh.sql("SELECT count(plot), count(fetched) FROM wikipedia") == [(0, 30)]


def test_omdbs_invalid_json_is_read(fresh, services, monkeypatch):
    monkeypatch.setenv("OMDB_API_KEY", KEY)
    services.overrides["/omdb"] = lambda _: (
        200,
        rb'{"Title":"A\ B","Plot":"He says "no" twice.","Response":"True"}',
    )
    fresh.build("movielens", "omdb")
    assert film(fresh, 1, "omdb")["plot"] == 'He says "no" twice.'


def test_the_real_sample_replies_are_understood(fresh, services, shared_data, monkeypatch):
    def serve(path, sample, status=200):
        reply = json.loads((shared_data / "services" / f"{sample}.json").read_bytes())
        reply.pop("continue", None)
        if "pageimages" in sample:  # It was asked for pictures alone.
            reply["query"]["pages"][0]["extract"] = ""
        services.overrides[path] = lambda _: (status, reply)
        for file in (fresh.path / "data").glob("[am]*"):
            file.unlink()

    monkeypatch.setenv("OMDB_API_KEY", KEY)
    for sample, plots in {
        "find_by_id": 36,
        "incorrect_id": 0,
        "incorrect_title": 0,
        "limit_reached": 0,
    }.items():
        serve("/omdb", f"omdb/{sample}")
        fresh.build("movielens", "omdb")
        assert fresh.sql("SELECT count(plot), count(poster_url) FROM omdb") == [(plots, plots)]
        assert bool(fresh.manifest.datasets["omdb"].waiting) == (sample == "limit_reached")
    for sample, posters in {
        "pageimages_normalized": 30,
        "missing_page_v1": 0,
        "extracts_plaintext_v1": 0,
        "disambiguation": 0,
    }.items():
        serve("/w/", f"mediawiki/{sample}")
        fresh.build("movielens", "wikidata", "wikipedia")
        assert fresh.sql("SELECT count(plot), count(poster_url) FROM wikipedia") == [(0, posters)]
    serve("/w/", "mediawiki/api_error")
    with pytest.raises(ReelfuseError, match="unknown_action"):
        fresh.build("movielens", "wikidata", "wikipedia")


@pytest.mark.parametrize(
    ("extract", "plot"),
    [
        ("A comedy film.", None),
        ("A comedy.\n== Premise ==\nShort.\n== Plot summary ==\nLong.\n== Cast ==\nX", "Long."),
        ("A comedy.\n==Synopsis==\n\n===One===\nA.\n===Two===\nB.", "A.\nB."),
        ("A comedy.\n== Plot ==\n\n== Production ==\n=== Story ===\nIt was written.", None),
    ],
)
def test_only_the_plot_section_is_taken(extract, plot):
    assert plot_section(extract) == plot


@pytest.mark.parametrize(
    ("label", "meant"),
    [
        ("romantic comedy", ["Comedy", "Romance"]),
        ("musical film", ["Musical"]),
        ("science fiction film", ["Sci-Fi"]),
        ("film noir", ["Film-Noir"]),
        ("neo-noir", []),
        ("post-war film based on a short story", []),
        ("mockumentary", []),
        ("live-action film", []),
        ("family drama", ["Drama"]),
        ("Children's", ["Family"]),
    ],
)
def test_other_sources_genres_map_to_the_23(label, meant):
    assert genres.recognized([label]) == meant


def test_posters_that_always_fail_do_not_block_those_behind_them(fresh, services):
    fresh.edit("reelfuse.toml", "[datasets.posters]\n", "[datasets.posters]\nallow_missing = 99\n")
    services.overrides["/images"] = lambda _: int(services.log[-1][1].rpartition("/")[2]) < 24 and (403, b"")
    for _ in range(2):
        fresh.build("movielens", "omdb", "wikidata", "wikipedia", "posters")
    assert film(fresh, 36, "posters")["poster"]


def test_a_maintenance_page_is_not_remembered_as_an_answer(fresh, services):
    for path, body in {
        "/imdb": b"<html>",
        "/w/": {"query": {"pages": [{"title": "x"}]}},
        "/images": b"<html>",
    }.items():
        services.overrides = {path: lambda _, body=body: (200, body)}
        with pytest.raises(ReelfuseError, match=r"error page|still to be fetched"):
            fresh.build()
    services.overrides = {}
    fresh.build()
    assert fresh.sql("SELECT count(*), count(plot) FROM movies") == [(24, 21)]


def test_deleted_posters_are_fetched_again(fresh):
    fresh.build()
    shutil.rmtree(fresh.path / "data/media")
    fresh.build()
    assert (fresh.path / film(fresh, 1)["poster"]).exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('plot = "wikipedia"', 'plot = "imdb"', "needs OMDB_API_KEY"),
        ('plot = "wikipedia"', 'wikipedia = "wikidata"', "`wikipedia` names a column 'plot'"),
        ("[datasets.omdb]\n", "[datasets.omdb]\nsince = 2999-01-01\n", "in the future"),
    ],
)
def test_settings_that_would_give_an_empty_column_are_refused(fresh, old, new, message):
    fresh.edit("reelfuse.toml", old, new)
    with pytest.raises(ReelfuseError, match=message):
        fresh.build()


def test_ctrl_c_ends_a_long_pause(fresh, services):
    services.overrides["/w/"] = lambda _: (429, b"", {"Retry-After": "500"})
    with subprocess.Popen([sys.executable, "-c", IMPATIENT], cwd=fresh.path) as run:
        while not services.times("/w/") and run.poll() is None:
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
        try:
            assert run.wait(60) != 0
        finally:
            run.kill()


@pytest.mark.live
def test_the_real_services_answer_as_the_stand_ins_do(folder):
    """Downloads ml-latest-small and IMDb's bulk files (over 1 GB). OMDb is checked if its key is set."""
    key = os.environ.get("OMDB_API_KEY")
    folder.cli("init", "--recipe", "mmimdb-fresh")
    folder.edit("reelfuse.toml", 'release = "ml-20m"', 'release = "ml-latest-small"\nlimit = 5')
    folder.cli("run", "datasheet")
    query = "SELECT title, year, directors, genres, plot, plot_imdb, poster_width FROM movies"
    [(name, year, directors, labels, plot, plot_imdb, width)] = folder.sql(f"{query} WHERE id = '0114709'")
    assert (name, year, directors) == ("Toy Story", 1995, ["John Lasseter"])
    assert {"Animation", "Family"} <= set(labels)
    assert "Woody" in plot
    assert bool(plot_imdb) == bool(key)
    assert width > 100
    with Client() as client:
        size = client.ask(ArchiveSource().url, lambda reply: int(reply.headers["Content-Length"]))
    assert size == PUBLISHED_BYTES
