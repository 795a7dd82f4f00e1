"""Stand-ins for MovieLens, IMDb, Wikidata, Wikipedia, OMDb and the poster hosts, on one loopback server.

The films are synthetic. Film n lacks what `lacks` says, so every gap that a real film can have is here.
"""

import gzip
import hashlib
import io
import json
import random
import threading
import time
import zipfile
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

from PIL import Image

KEY = "k3y-s3cr3t"
GAPS = {3: "item", 4: "article", 5: "plot", 6: "image", 7: "omdb", 8: "imdb", 9: "file"}
FAULTS = ["429", "500", "stall", "cut", "garbage"]


def lacks(n):
    return GAPS.get(n % 12)


def imdb_id(n):
    return f"{n + (10_000_000 if n % 12 == 11 else 100_000):07}"


def number(film):
    return int(film.removeprefix("tt")) % 100_000


def title(n):
    return f"Café & Co/{n} (film)"


def picture(n, form="JPEG"):
    file = io.BytesIO()
    Image.new("RGB", (60 + n % 40, 90), (n % 256, 7 * n % 256, 90)).save(file, form)
    return file.getvalue()


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as out:
        for name, text in files.items():
            out.writestr(zipfile.ZipInfo(name), text)
    return archive.getvalue()


def bulk_files(films):
    known = [n for n in films if lacks(n) != "imdb"]
    genres = ["Action,Adventure,Comedy", "Drama", "Documentary,News", "Horror,Sci-Fi"]
    tables = {
        "title.basics": [
            [
                "tconst",
                "titleType",
                "primaryTitle",
                "originalTitle",
                "isAdult",
                "startYear",
                "endYear",
                "runtimeMinutes",
                "genres",
            ]
        ]
        + [
            [
                f"tt{imdb_id(n)}",
                "movie",
                f'"Film {n}',
                "x",
                0,
                1950 + n % 70,
                None,
                80 + n if n % 5 else None,
                genres[n % 4],
            ]
            for n in known
        ],
        "title.ratings": [["tconst", "averageRating", "numVotes"]]
        + [[f"tt{imdb_id(n)}", 5 + n % 40 / 10, n] for n in known],
        "title.crew": [["tconst", "directors", "writers"]]
        + [[f"tt{imdb_id(n)}", "nm0000002,nm0000001", None] for n in known],
        "title.principals": [["tconst", "ordering", "nconst", "category", "job", "characters"]]
        + [
            [f"tt{imdb_id(n)}", place, f"nm000000{who}", job, None, '["A"]']
            for n in known
            for place, who, job in [
                (10, 3, "actor"),
                (2, 4, "actress"),
                (3, 4, "actress"),
                (4, 5, "composer"),
            ]
        ],
        "name.basics": [
            ["nconst", "primaryName", "birthYear", "deathYear", "primaryProfession", "knownForTitles"]
        ]
        + [[f"nm000000{n}", f"Person {n}", None, None, "actor", None] for n in range(1, 6)],
    }
    return {
        name: "".join("\t".join("\\N" if cell is None else str(cell) for cell in row) + "\n" for row in rows)
        for name, rows in tables.items()
    }


def wikidata_graph(films):
    import rdflib

    lines = [
        "@prefix wd: <http://www.wikidata.org/entity/> .",
        "@prefix wdt: <http://www.wikidata.org/prop/direct/> .",
        "@prefix schema: <http://schema.org/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .",
        'wd:Q1 rdfs:label "romantic comedy"@en, "western"@de . wd:Q2 rdfs:label "live-action film"@en .',
    ]
    for n in films:
        if lacks(n) != "item":
            lines.append(f'wd:Q{100 + n} wdt:P345 "tt{imdb_id(n)}" ; wdt:P136 wd:Q1, wd:Q2 .')
            for site in ["de"] if lacks(n) == "article" else ["de", "en"]:
                page = f"https://{site}.wikipedia.org/wiki/{quote(title(n).replace(' ', '_'))}"
                lines.append(
                    f"<{page}> schema:about wd:Q{100 + n} ; schema:isPartOf <https://{site}.wikipedia.org/> ."
                )
    return rdflib.Graph().parse(data="\n".join(lines), format="turtle")


class Services(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, films):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address, self.films = f"http://127.0.0.1:{self.server_port}", range(1, films + 1)
        self.lock, self.graph = threading.Lock(), None
        self.log, self.attempts = [], Counter()
        self.faulty, self.quota, self.latency = False, None, 0
        self.overrides = {}
        """By the start of a path: a function from the request's parameters to (status, body[, headers])."""
        release = {
            "ml-20m/movies.csv": "movieId,title,genres\n"
            + "".join(f'{n},"Film, The ({n})",Children|IMAX\n' for n in self.films),
            "ml-20m/links.csv": "movieId,imdbId,tmdbId\n"
            + "".join(f"{n},{imdb_id(n)},\n" for n in self.films),
        }
        self.files = {
            f"/imdb/{name}.tsv.gz": gzip.compress(text.encode(), mtime=0)
            for name, text in bulk_files(self.films).items()
        }
        self.files["/movielens/ml-20m.zip"] = archive = zipped(release)
        self.files["/movielens/ml-20m.zip.md5"] = (
            f"MD5 (ml-20m.zip) = {hashlib.md5(archive).hexdigest()}\n".encode()
        )

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def times(self, path):
        return [moment for moment, where, _ in self.log if where.startswith(path)]

    def settings(self, recipe, per_minute=60_000):
        """A recipe's text, pointed at this server."""
        paths = {
            "movielens": "movielens",
            "imdb": "imdb",
            "wikidata": "sparql",
            "wikipedia": "w/api.php",
            "omdb": "omdb",
        }
        for name, path in paths.items():
            recipe = recipe.replace(
                f"[datasets.{name}]\n", f'[datasets.{name}]\nurl = "{self.address}/{path}"\n'
            )
        for name in ("wikidata", "wikipedia", "omdb", "posters"):
            recipe = recipe.replace(f"[datasets.{name}]\n", f"[datasets.{name}]\nper_minute = {per_minute}\n")
        return "allow_private_urls = true\n" + recipe

    def reply(self, path, parameters):
        for start, override in self.overrides.items():
            if path.startswith(start) and (reply := override(parameters)):
                return reply
        if path in self.files:
            return 200, self.files[path]
        if path.startswith("/images/"):
            host, n = path.split("/")[2:]
            return (
                (404, b"")
                if lacks(int(n)) == "file"
                else (200, picture(int(n), "PNG" if host == "wiki" else "JPEG"))
            )
        routes = {"/sparql": self.sparql, "/w/api.php": self.mediawiki, "/omdb": self.omdb}
        return routes[path](parameters) if path in routes else (404, b"")

    def sparql(self, parameters):
        with self.lock:
            self.graph = self.graph or wikidata_graph(self.films)
            return 200, self.graph.query(parameters["query"]).serialize(format="json")

    def mediawiki(self, parameters):
        n = int(parameters["titles"].partition("/")[2].split()[0])
        page = {
            "pageid": n,
            "ns": 0,
            "title": parameters["titles"],
            "pageprops": {"wikibase_item": f"Q{100 + n}"},
        }
        assert parameters["titles"] == title(n)
        reply = {"query": {"pages": [page]}}
        if "excontinue" not in parameters and lacks(n) != "image" and parameters.get("pilicense") == "any":
            page["thumbnail"] = {"source": f"{self.address}/images/wiki/{n}", "width": 60, "height": 90}
        if n % 12 == 10 and "excontinue" not in parameters:
            return 200, reply | {"continue": {"excontinue": 1, "continue": "||pageimages"}}
        plot = (
            ""
            if lacks(n) == "plot"
            else f"\n\n\n== Plot ==\nHero {n} sets out.\n\n\n=== Later ===\nShe returns."
        )
        page["extract"] = f"Film {n} is a 1995 comedy film.{plot}\n\n\n== Cast ==\nPerson 3"
        return 200, reply | {"batchcomplete": True}

    def omdb(self, parameters):
        if parameters.get("apikey") != KEY:
            return 401, {"Response": "False", "Error": "Invalid API key!"}
        with self.lock:
            if self.quota is not None and (quota := self.quota - 1) < 0:
                return 401, {"Response": "False", "Error": "Request limit reached!"}
            self.quota = None if self.quota is None else quota
        n = number(parameters["i"])
        if lacks(n) == "omdb":
            return 200, {"Response": "False", "Error": "Incorrect IMDb ID."}
        poster = "N/A" if lacks(n) == "image" else f"{self.address}/images/amazon/{n}"
        plot = "N/A" if lacks(n) == "plot" else f"IMDb's story {n}."
        return 200, {
            "Title": "x",
            "Plot": plot,
            "Poster": poster,
            "imdbID": parameters["i"],
            "Response": "True",
        }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        parameters, request = dict(parse_qsl(url.query or form)), self.path + form
        with server.lock:
            server.log.append((time.monotonic(), url.path, {**parameters, **self.headers}))
            server.attempts[request] += 1
            attempt = server.attempts[request]
        time.sleep(server.latency)
        # Up to two faults for each request, and the same ones in every run of the tests.
        chance = random.Random(f"{request} {attempt}")
        fault = chance.choice(FAULTS) if server.faulty and attempt < 3 and chance.random() < 0.45 else None
        if fault in ("429", "500"):
            return self.send(int(fault), b"busy", {"Retry-After": "0"})
        if fault == "stall":
            time.sleep(1.5)
        status, body, *headers = server.reply(url.path, parameters)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        if url.path in server.files and status == 200:
            headers, status, body = self.ranged(body)
        elif fault == "garbage":
            body = body[: len(body) // 2]
        return self.send(status, body, *headers, cut=fault == "cut")

    do_POST = do_GET

    def ranged(self, body):
        tag = f'"{hashlib.md5(body).hexdigest()}"'
        if "Range" not in self.headers or self.headers.get("If-Range", tag) != tag:
            return [{"ETag": tag}], 200, body
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        if start >= len(body):
            return [{"Content-Range": f"bytes */{len(body)}"}], 416, b""
        return (
            [{"ETag": tag, "Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}],
            206,
            body[start:],
        )

    def send(self, status, body, headers=None, cut=False):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection = cut

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass
