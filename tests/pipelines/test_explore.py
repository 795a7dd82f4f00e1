"""`reelfuse explore`: the real server on loopback, and the real viewer in Chromium."""

import io
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pyarrow.parquet as pq
import pytest
import requests
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from pipelines import project
from pipelines.explore.page import Page
from pipelines.explore.subject import choose
from pipelines.explore.table import assemble
from tests.pipelines.test_ui import NO_LOOKUPS, QUIET, eventually
from tests.projects import BIN, Folder, embedding

ROWS = 90
MARKUP = "<img src=x onerror=\"document.title='run'\"> **bold** {{ 1 | plus: 1 }}"
WORDS = {"red": "cherry ruby brick", "green": "leaf moss lime", "blue": "sky sea ink"}
SETTINGS = f"""labels = ["tags"]
{embedding("words", "text", "ngrams", extra='unit = "words"')}
{embedding("look", "image", "pixels", extra="size = [16, 16]")}
{embedding("read", "text", "tokens")}
{embedding("measure", "size", "tabular")}
{embedding("steps", "text", "word2vec", "words.txt", "sequence = true")}
[experiments.tagging]
inputs = ["words"]
target = "tags"
models = ["logistic"]

[experiments.sizing]
inputs = ["words"]
target = "size"
models = ["logistic"]
folds = 2
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Things of three colours, which their text and their picture both tell. One tag is noise."""
    things, chance, rows = Folder(tmp_path_factory.mktemp("things")), np.random.default_rng(0), []
    for n in range(ROWS):
        colour = list(WORDS)[n % 3]
        pixels = np.asarray(Image.new("RGB", (600, 600), colour)) // 2 + chance.integers(0, 40, 3, np.uint8)
        Image.fromarray(pixels).save(things.path / f"{n}.jpg")
        rows.append(
            {
                "id": f"{n:03}",
                "title": f"Thing {n}" if n else MARKUP,
                "text": " ".join([*WORDS[colour].split(), *chance.choice(list("abcdefgh"), 3)]),
                "image": f"{n}.jpg",
                "tags": colour + "|odd" * (chance.random() < 0.3),
                "size": n % 3 + chance.random(),
                "error": "the table's own",
                'a.b "link"': f"see https://me:SECRET@example.invalid/{n}?token=SECRET",
            }
        )
    words = [*" ".join(WORDS.values()).split(), *"abcdefgh"]
    things.write("words.txt", "\n".join(" ".join([one, *map(str, chance.normal(size=24))]) for one in words))
    with threadpool_limits(1):  # On a busy machine, threads make such small fits many times slower.
        things.rows(rows).table(None, SETTINGS).build()
    return things


@pytest.fixture
def things(built, folder):
    shutil.copytree(built.path, folder.path, dirs_exist_ok=True)
    return folder


@pytest.fixture(scope="module")
def address(built):
    with serving(built, "--experiment", "tagging") as found:
        yield found


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*QUIET, NO_LOOKUPS])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return str(free.getsockname()[1])


@contextmanager
def serving(folder, *arguments):
    port = free_port()
    command = [BIN / "reelfuse", "explore", *arguments, "--no-browser", "--port", port]
    with subprocess.Popen(command, cwd=folder.path, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("The map is at" in line for line in server.stdout)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@contextmanager
def another_site(path):
    """Yields its address, and the paths that it has been asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def page_of(folder, name=None, experiment=None):
    subject = choose(project.load(folder.path), folder.store, name, experiment)
    return Page(subject, assemble(subject))


def coloured_pixels(page):
    """Of the map, clear of its menu and its legend."""
    box = page.locator("canvas").first.bounding_box()
    clip = box | {"y": box["y"] + 50, "width": box["width"] - 200, "height": box["height"] - 80}
    pixels = np.asarray(Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB"))
    return (np.ptp(pixels, axis=2) > 60).sum()


def served(address):
    """The table that a visit brings."""
    requests.get(address).raise_for_status()
    return pq.read_table(io.BytesIO(requests.get(f"{address}/data/dataset.parquet").content))


def test_the_page_shows_the_map_with_pictures_neighbours_and_filters_and_reaches_nothing_else(
    address, browser, tmp_path
):
    page, asked, faults = browser.new_page(viewport={"width": 1400, "height": 900}), [], []
    page.context.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(address)
    expect(page.get_by_text(f"{ROWS} points", exact=True).last).to_be_visible(timeout=90_000)
    expect(page.get_by_role("cell", name=MARKUP, exact=True)).to_be_visible(timeout=20_000)
    expect(page.locator("img[src^=pictures]").first).to_have_js_property("naturalWidth", 240, timeout=20_000)
    assert len({url for url in asked if "/pictures/" in url}) < ROWS

    colour = page.get_by_role("combobox", name="Color")
    expect(colour.locator("option:checked")).to_have_text("error_ (DOUBLE)")
    colour.select_option(label="main_label (VARCHAR)")
    eventually(lambda: coloured_pixels(page) > ROWS, seconds=20)

    page.get_by_role("cell", name="Thing 1", exact=True).click()
    page.get_by_role("button", name="Nearest Neighbors").click()
    expect(page.get_by_text("20 results")).to_be_visible(timeout=20_000)
    page.get_by_role("button", name=f"train {ROWS * 6 // 10}").click()
    expect(page.get_by_text(f"{ROWS * 6 // 10} / {ROWS} points")).to_be_visible(timeout=20_000)

    assert page.title() != "run"
    assert not faults
    assert all(url.startswith((address, f"blob:{address}", "data:")) for url in asked)
    with another_site(tmp_path) as (elsewhere, reached):
        assert page.evaluate("url => fetch(url, {mode: 'no-cors'}).catch(() => 'no')", elsewhere) == "no"
    assert not reached


def test_another_site_can_neither_read_the_rows_nor_show_a_picture_nor_open_the_map(
    address, browser, tmp_path
):
    picture = f"{address}/pictures/{served(address)['picture'][0]}"
    (tmp_path / "index.html").write_text(f'<img src="{picture}"><a href="{address}">map</a>')
    with another_site(tmp_path) as (elsewhere, _):
        page = browser.new_page()
        page.goto(elsewhere)
        assert page.evaluate("url => fetch(url).catch(() => 'no')", f"{address}/data/dataset.parquet") == "no"
        expect(page.locator("img")).to_have_js_property("naturalWidth", 0)
        page.get_by_role("link").click()
        expect(page.get_by_text("Other pages cannot open the map")).to_be_visible()
    assert requests.get(picture, headers={"Host": "rebound.invalid"}).status_code == 400


def test_the_server_takes_no_sql_and_no_path(address):
    for path in ("data/query", "data/selection", "data/cache/a", "mcp"):
        assert requests.post(f"{address}/{path}", json={"type": "exec", "sql": "SELECT 1"}).status_code == 405
    for path in ("data/query", "pictures/0.jpg", "0.jpg", "reelfuse.toml", "%2e%2e/server.py"):
        assert requests.get(f"{address}/{path}").status_code == 404


def test_a_url_reaches_the_page_without_its_password_and_token(address):
    table = served(address)
    assert table["a.b ”link”"][0].as_py() == "see https://example.invalid/0"
    assert "SECRET" not in str(table.to_pylist()) + requests.get(f"{address}/data/metadata.json").text


@pytest.mark.parametrize("name", ["words", "look", "read", "measure", "steps"])
def test_in_every_form_like_rows_are_neighbours_and_lie_together(built, name):
    table = page_of(built, name).table.content
    nearest = np.array([one["ids"][0] for one in table["__neighbors"].to_pylist()])
    places = np.column_stack([table["__x"], table["__y"]])
    closest = np.linalg.norm(places[:, None] - places, axis=2).argsort(1)[:, 1]
    rows = np.arange(ROWS)
    assert (nearest != rows).all()
    assert (nearest % 3 == rows % 3).mean() > 0.9
    assert (closest % 3 == rows % 3).mean() > 0.9


def test_a_rows_error_is_one_minus_the_chosen_models_f1_and_train_rows_have_none(built):
    rows = page_of(built).table.content.to_pylist()
    scored = [row for row in rows if row["split"] != "train"]
    assert all(row["error_"] is None for row in rows if row["split"] == "train")
    assert {row["outcome"] for row in scored} == {"right", "partly right"}
    assert {row["error"] for row in rows} == {"the table's own"}
    for row in scored:
        truth, said = ([tag in row[column] for tag in [*WORDS, "odd"]] for column in ("tags", "predicted"))
        assert row["error_"] == pytest.approx(1 - f1_score(truth, said))


def test_an_amounts_error_is_its_distance_and_folds_give_train_rows_one_too(built):
    for row in page_of(built, experiment="sizing").table.content.to_pylist():
        assert row["error_"] == pytest.approx(abs(row["predicted"] - row["size"]))


def test_scores_that_go_stale_are_gone_at_the_next_visit(things):
    with serving(things, "--experiment", "tagging") as address:
        assert "outcome" in served(address).column_names
        things.edit("items.csv", ",red,", ",blue,")
        things.build("items")
        assert "outcome" not in served(address).column_names
        assert "reelfuse run tagging" in requests.get(f"{address}/data/metadata.json").text
        things.edit("items.csv", "cherry", "plum")
        things.build("items")
        assert "'words' is not up to date" in requests.get(address).text


def test_scores_from_other_settings_are_not_shown(things):
    things.edit("reelfuse.toml", 'target = "tags"', 'target = "tags"\nseeds = 2')
    page = page_of(things, experiment="tagging")
    assert "outcome" not in page.table.content.column_names
    assert page.metadata["props"]["defaultChartsConfig"]["embedding"]["data"]["category"] == "main_label"


def test_a_layout_is_kept_until_the_vectors_change(things, capsys):
    page_of(things)
    capsys.readouterr()
    page_of(things)
    assert "Laying out" not in capsys.readouterr().out
    things.edit("items.csv", "cherry", "plum")
    things.build("items", "words")
    page_of(things)
    assert "Laying out" in capsys.readouterr().out
    assert len(list(things.path.glob("data/.cache/maps/words/*"))) == 1


def test_a_large_embedding_is_sampled_and_the_page_says_so(things, monkeypatch):
    monkeypatch.setattr("pipelines.explore.projection.MAX_ROWS", 3)
    page = page_of(things)
    assert f"a sample of 3 of its {ROWS} rows" in page.notes[0]
    assert page.table.content["id"] == page_of(things, "look").table.content["id"]


def test_mistakes_are_named_with_their_cure(things, monkeypatch):
    explore = partial(things.cli, "explore", "--no-browser", "--port", free_port(), ok=False)
    assert "Did you mean 'words'?" in explore("word")
    assert "Did you mean 'tagging'?" in explore("--experiment", "taging")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use. Choose another with --port" in explore("--port", str(taken.getsockname()[1]))
    shutil.rmtree(things.path / "data" / "embeddings")
    assert "No embedding has been made yet" in explore()
    monkeypatch.setitem(sys.modules, "embedding_atlas", None)
    assert "pip install 'reelfuse[explore]'" in explore()
