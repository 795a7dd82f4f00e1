"""The real Dagster UI, on loopback, in Chromium."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from tests.projects import BIN

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
NO_LOOKUPS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
EVERYTHING = {"movies", "plot_minilm", "poster_resnet", "genres"}


@contextmanager
def serving(command, cwd, expected=EVERYTHING):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with subprocess.Popen([*command, "--port", str(port)], cwd=cwd) as server:
        try:
            address = f"http://127.0.0.1:{port}"
            eventually(lambda: assets(address, "MISSING FRESH STALE") >= expected)
            yield address
        finally:
            server.terminate()
    eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)) != 0)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*QUIET, NO_LOOKUPS]
        )
        yield browser.new_page(viewport={"width": 1600, "height": 1000})


def materialize_all(page, address):
    """Press the button, and go to the run's page."""
    page.goto(f"{address}/asset-groups")
    page.get_by_role("button", name="Materialize all").click(timeout=90_000)
    runs = "{runsOrError {... on Runs {results {id status}}}}"
    eventually(lambda: query(address, runs)["runsOrError"]["results"])
    page.goto(f"{address}/runs/{query(address, runs)['runsOrError']['results'][0]['id']}")


def query(address, text):
    return requests.post(f"{address}/graphql", json={"query": text}, timeout=30).json()["data"]


def listening_on():
    """The addresses on which this process's descendants take connections."""
    ours = {process.pid for process in psutil.Process().children(recursive=True)}
    return {one.laddr.ip for one in psutil.net_connections() if one.pid in ours and one.status == "LISTEN"}


def assets(address, states):
    nodes = query(address, "{assetNodes {assetKey {path} staleStatus}}")["assetNodes"]
    return {node["assetKey"]["path"][0] for node in nodes if node["staleStatus"] in states}


def eventually(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if condition():
                return
        time.sleep(0.5)
    pytest.fail("it never happened")


def test_materialize_all_succeeds_and_later_edits_show_as_stale(films):
    shutil.rmtree(films.path / "data")
    # Someone else's store could hold these.
    planted = f"open({str(films.path / 'ran')!r}, 'w')"
    for module in ("dagster.py", "pipelines/__init__.py", "theirs.py"):
        films.write(f"data/.dagster/{module}", planted)
    films.write("data/.dagster/dagster.yaml", "run_launcher: {module: theirs, class: Launcher}")
    with serving([BIN / "reelfuse", "ui", "--no-browser"], films.path) as address:
        with chromium() as page:
            materialize_all(page, address)
            expect(page.get_by_text("Success", exact=True).first).to_be_visible(timeout=240_000)
        assert not (films.path / "ran").exists()
        assert listening_on() == {"127.0.0.1"}
        assert films.sql("SELECT count(DISTINCT inputs) FROM metrics") == [(3,)]
        assert assets(address, "FRESH") >= EVERYTHING

        films.edit("movies.csv", ",A ", ",One ")
        eventually(lambda: "movies" in assets(address, "STALE"))
        films.cli("run")
        assert assets(address, "STALE") == set()

        shutil.copyfile(films.path / "posters/0002.jpg", films.path / "posters/0001.jpg")
        eventually(lambda: "poster_resnet" in assets(address, "STALE"))
        assert "plot_minilm" not in assets(address, "STALE")
        films.edit("reelfuse.toml", 'encoder = "text"', 'encoder = "text"\npooling = "cls"')
        eventually(lambda: "plot_minilm" in assets(address, "STALE"))


@pytest.mark.full
def test_dg_dev_serves_the_demo_from_the_checkout():
    with serving([BIN / "dg", "dev"], Path(__file__).parents[2]) as address:
        assert assets(address, "MISSING FRESH STALE") >= EVERYTHING
