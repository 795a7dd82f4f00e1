"""A small project, what a sound store of it holds, and processes to kill."""

import io
import multiprocessing
import os
import random
import signal
import sys
from contextlib import contextmanager, suppress

import duckdb
import numpy as np
from PIL import Image

from pipelines.cli import main
from pipelines.runtime import extraction
from pipelines.steps import freshness
from store import Store, forms, parts, verification, views
from store.quoting import identifier
from tests.projects import Folder, embedding

WORDS = ["kettle", "teapot", "red", "blue", "tall", "small", "steel", "clay"]
VECTORS = dict(zip(WORDS, np.random.default_rng(0).normal(size=(8, 6)).round(2), strict=True))
WORD_FILE = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items())
EMBEDDINGS = embedding("told", "text", "word2vec", "words.txt") + embedding(
    "seen", "picture", "pixels", extra="size = [8, 8]"
)
EXPERIMENT = '[experiments.kinds]\ninputs = ["told", "seen"]\ntarget = "kinds"\nmodels = ["gmu"]\n'
SMALL = "defaults = { epochs = 2, hidden = 8 }\n"
SMALL_PARTS = 2500

# Forked from a process that has imported everything, so that a run starts in a moment.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [__name__, "pipelines.assets.history", "fusion.study.running", "fusion.study.search", "fusion.training"]
)


def picture(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (24, 24, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def kitchen(folder, rows=40, settings=EMBEDDINGS + EXPERIMENT + SMALL):
    """Synthetic products, with a text, a picture, labels and a drawn split."""
    chance, table = random.Random(0), []
    for n in range(rows):
        words = chance.sample(WORDS, 3)
        kinds = [word for word in ("red", "blue", "tall") if word in words] or ["plain"]
        table.append(
            {"id": f"{n:03}", "text": " ".join(words), "picture": f"{n}.png", "kinds": "|".join(kinds)}
        )
        folder.write(f"{n}.png", picture(n))
    folder.write("words.txt", WORD_FILE)
    return folder.rows(table).table(None, f'labels = ["kinds"]\n{settings}')


def edit(folder):
    """A new picture, a new row and a removed one."""
    folder.write("1.png", picture(1001))
    folder.edit("items.csv", "002,", "new,clay clay ")


def _rows(query, names):
    return {name: sorted(query(f"FROM {identifier(name)}").fetchall(), key=repr) for name in names}


def contents(folder):
    store = Store(folder.path / "data")
    return _rows(store.sql, views.queries(store.root, store.manifest))


def catalog_contents(folder):
    """As any DuckDB client sees them."""
    with duckdb.connect(folder.path / "data/catalog.duckdb", read_only=True) as db:
        return _rows(db.sql, [name for (name,) in db.sql("SHOW TABLES").fetchall()])


def stored_vectors(folder):
    """By fingerprint and hash, whether or not a view shows them yet."""
    root, found = folder.path / "data", {}
    for key, vectors in folder.manifest.vectors.items():
        hashes = parts.hashes(root, vectors).to_pylist()
        assert len(set(hashes)) == len(hashes), "a row is doubled"
        for places, column in parts.blocks(root, vectors):
            rows = forms.from_arrow(vectors.form, column)
            found |= {(key, hashes[place]): row.tobytes() for place, row in zip(places, rows, strict=True)}
    return found


class Unbroken:
    """What a project holds after each of its runs, when nothing goes wrong."""

    def __init__(self):
        self.states, self.vectors = [], {}

    def record(self, folder):
        self.states.append(contents(folder))
        self.vectors |= stored_vectors(folder)
        return self

    def assert_whole(self, found):
        """Each view is as some run left it. Scores may be hidden, and a view may not be there yet."""
        for name, rows in found.items():
            hidden = name in views.SHARED_VIEWS and not rows
            assert hidden or any(rows == state.get(name) for state in self.states), name

    def assert_sound(self, folder):
        root = folder.path / "data"
        assert not verification.faults(root, folder.manifest.files())
        assert not any("missing from the store" in why for why in folder.manifest.errors.values())
        assert stored_vectors(folder).items() <= self.vectors.items()
        self.assert_whole(contents(folder))
        if (root / "catalog.duckdb").exists():
            self.assert_whole(catalog_contents(folder))

    def assert_reached(self, folder):
        self.assert_sound(folder)
        assert contents(folder) == catalog_contents(folder) == self.states[-1]
        assert {state.kind for state in folder.states().values()} == {"fresh"}


@contextmanager
def started(function, *arguments):
    process = PROCESSES.Process(target=function, args=arguments)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def command(path, arguments, working=None):
    """Run it as a terminal would, with its output in a file. `working` is set when there is work to do."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (path / "output.log").open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    extraction.PART_BYTES, build = SMALL_PARTS, freshness._build
    if working:
        freshness._build = lambda *given: working.set() or build(*given)
    main(["-C", str(path), *arguments])


def signal_group(process, number):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def update(path, die_at=None):
    """Every step and then `gc`. With `die_at`, be killed just before that change to the project."""
    changes = 0

    def watch(event, arguments):
        nonlocal changes
        writes = event == "open" and isinstance(arguments[1], str) and "w" in arguments[1]
        removes = event == "os.remove" and os.path.exists(arguments[0])  # noqa: PTH110
        if (event == "os.rename" or writes or removes) and str(arguments[0]).startswith(str(path)):
            if changes == die_at:
                os.kill(os.getpid(), signal.SIGKILL)
            changes += 1

    if die_at is not None:
        extraction.PART_BYTES = SMALL_PARTS
        sys.addaudithook(watch)
    Folder(path).build()
    Folder(path).cli("gc")
