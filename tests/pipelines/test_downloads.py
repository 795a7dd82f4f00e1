import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pipelines.steps import inputs
from store import ReelfuseError
from tests.projects import RESNET, embedding

SECRET = "s3cr3t"


@pytest.fixture
def server(built_demo):
    """Serves /N.jpg, unless `faults` has a status for it, or "cut"."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/").partition("?")[0]
            server.requests[name] += 1
            fault = server.faults[name].pop(0) if server.faults.get(name) else 200
            body = (built_demo.path / "posters" / server.aliases.get(name, name).zfill(8)).read_bytes()
            self.send_response(200 if fault == "cut" else fault)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:100] if fault == "cut" else body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.faults, server.aliases = Counter(), {}, {}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def linked(folder, server):
    address = f"http://me:{SECRET}@127.0.0.1:{server.server_port}"
    rows = "".join(f"{n},{address}/{min(n, 6)}.jpg?token={SECRET}\n" for n in range(1, 8))
    folder.table(f"id,url\n{rows}", embedding("vec", "url", "image", RESNET))
    folder.edit("reelfuse.toml", "[datasets", "allow_private_urls = true\n[datasets")
    return folder


def test_a_url_is_fetched_once_and_again_only_on_refresh(linked, server):
    assert linked.build()["vec"]["rows_encoded"] == 6
    server.aliases["1.jpg"] = "9.jpg"
    assert linked.build()["vec"]["rows_encoded"] == 0
    assert set(server.requests.values()) == {1}
    assert "vec: 1 encoded, 6 reused" in linked.cli("run", "--refresh")
    assert set(server.requests.values()) == {2}


def test_a_final_refusal_is_remembered_and_a_passing_fault_is_tried_again(linked, server):
    server.faults |= {"1.jpg": [404], "2.jpg": [503], "3.jpg": ["cut"] * 5}
    linked.build()
    assert linked.sql("SELECT id, split_part(reason, ': ', 1) FROM failures ORDER BY id") == [
        ("1", "HTTP 404"),
        ("3", "the transfer failed (ChunkedEncodingError)"),
    ]
    assert linked.states()["vec"].kind == "stale"
    linked.build()
    assert linked.sql("SELECT id FROM failures") == [("1",)]
    assert linked.states()["vec"].kind == "fresh"
    assert [server.requests[f"{n}.jpg"] for n in (1, 2, 3, 4)] == [1, 2, 6, 1]


def test_a_loopback_address_is_not_reached_unless_the_project_allows_it(linked, server):
    linked.edit("reelfuse.toml", "= true", "= false")
    with pytest.raises(ReelfuseError, match="allow_private_urls = true"):
        linked.build()
    assert not server.requests


def test_an_oversized_download_is_refused(linked, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_BYTES", 1000)
    with pytest.raises(ReelfuseError, match="larger than"):
        linked.build()


def test_a_urls_secrets_reach_no_failure_log_or_history(linked, server):
    server.faults |= {"1.jpg": [403], "2.jpg": ["cut"] * 5}
    output = linked.cli("run") + linked.cli("sql", "FROM failures")
    assert "HTTP 403" in output
    assert SECRET not in output
    ours = [
        path for path in (linked.path / "data").rglob("*") if path.is_file() and "datasets" not in path.parts
    ]
    assert [path for path in ours if SECRET.encode() in path.read_bytes()] == []


def test_a_failed_refresh_keeps_the_earlier_copy_and_a_passing_fault_is_made_up_for(linked, server):
    linked.build()
    server.faults |= {"1.jpg": [403], "2.jpg": [503] * 20}
    output = linked.cli("run", "--refresh")
    assert all(part in output for part in ("7 reused, 0 failed", "HTTP 403", "HTTP 503"))
    server.faults, server.aliases = {}, {"2.jpg": "9.jpg"}
    assert linked.build()["vec"]["rows_encoded"] == 1
    assert linked.states()["vec"].kind == "fresh"
