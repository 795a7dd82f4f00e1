"""Users' text stays text, URLs stay outside, and nothing that is opened runs code or phones home."""

import csv
import io
import json
import os
import pickle
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import duckdb
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from requests_hardened import ip_filter, ip_filter_adapter

from pipelines import escaping
from pipelines.encoders.weights import resolve
from pipelines.web.client import Client
from pipelines.web.errors import NotNow
from store import ReelfuseError
from tests.faults import kitchen, picture
from tests.projects import BIN, MINILM

AWKWARD = [
    "=1+1",
    "@SUM(A1)",
    "-2+3",
    "'=4",
    "'; DROP VIEW items; --",
    "<script>x</script>",
    "../../up",
    "\x1b[2J",
]


def formulas(text):
    return [
        cell for row in csv.reader(io.StringIO(text)) for cell in row if re.match(r"[=@]|[-+]\d\D\d$", cell)
    ]


def test_ids_labels_and_column_names_stay_text_from_the_table_to_every_export(folder, tmp_path):
    rows = list(csv.DictReader(kitchen(folder).path.joinpath("items.csv").open()))
    for n, row in enumerate(rows):
        row |= {"id": AWKWARD[n] if n < len(AWKWARD) else row["id"], "kinds": AWKWARD[n % 2], '=A1"; --': -5}
    folder.rows(rows).build()
    ids, split = {row["id"] for row in rows}, dict(folder.sql("SELECT id, split FROM items"))
    assert set(folder.store.ids("seen")) == split.keys() == ids

    folder.edit("reelfuse.toml", '["kinds"]', "[]")
    folder.cli("run")
    table = str(folder.path / "items.csv")
    exports = [
        folder.cli("sql", "FROM items", "--format", "csv"),
        folder.cli("similar", "=1+1", "-k", "40", "--format", "csv"),
        folder.cli("predict", "kinds", table, "--format", "csv"),
        (folder.path / "splits/items.csv").read_text(),
    ]
    assert formulas((folder.path / "items.csv").read_text())
    assert [formulas(text) for text in exports] == [[]] * 4
    assert ",-5\n" in exports[0]
    assert "an apostrophe was put" in exports[0]
    assert {row["id"] for row in json.loads(folder.cli("sql", "FROM items", "--format", "json"))} == ids
    assert dict(folder.sql("SELECT id, split FROM items")) == split
    for terminal in (folder.cli("predict", "kinds", table), folder.cli("sql", "SELECT id FROM items")):
        assert "[2J" in terminal
        assert "\x1b" not in terminal
    folder.cli("report")
    assert "<script>x" not in (folder.path / "report.html").read_text()
    assert not list(tmp_path.rglob("up*"))


@given(st.text("'=+-@ \t\n1.a", max_size=5))
def test_a_guarded_cell_is_no_formula_and_can_be_restored(text):
    guarded = escaping.guarded(text)
    assert not guarded.lstrip().startswith(("=", "@"))
    assert escaping.restored(guarded) == text
    assert duckdb.execute(f"SELECT {escaping.guarded_sql('$1')}", [text]).fetchall() == [(guarded,)]


@pytest.mark.parametrize(
    "host",
    [
        *(
            "127.0.0.1",
            "127.1",
            "2130706433",
            "0x7f.1",
            "0.0.0.0",
            "localhost",
            "[::1]",
            "[::ffff:127.0.0.1]",
        ),
        *("10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1", "[fd00::1]", "[fe80::1]"),
    ],
)
def test_the_address_check_refuses_what_is_not_public(host, monkeypatch):
    """Should the check fail, the test fails before any connection is made."""
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it tried to connect"))
    with Client(allow_private=False) as client, pytest.raises(NotNow, match="a private address"):
        client.content(f"http://{host}/a.jpg", 100)


def test_a_public_server_cannot_redirect_to_a_private_one(monkeypatch):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(302)
            self.send_header("Location", f"http://127.0.0.1:{self.server.server_port}/private")
            self.end_headers()

    def check(host, port, allow_loopback):
        return (
            "127.0.0.1"
            if host == "public.test"
            else ip_filter.filter_host(host, port, allow_loopback=allow_loopback)
        )

    monkeypatch.setattr(ip_filter_adapter, "filter_host", check)
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, Client(allow_private=False) as client:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        with pytest.raises(NotNow, match="a private address"):
            client.content(f"http://public.test:{server.server_port}/a.jpg", 100)
        server.shutdown()
    assert asked == ["/a.jpg"]


class Marking:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def with_own_class(model, marker):
    (model / "theirs.py").write_text(f"import os; os.mkdir({str(marker)!r})")
    classes = {"AutoConfig": "theirs.Config", "AutoModel": "theirs.Model"}
    config = json.loads((model / "config.json").read_text()) | {"model_type": "theirs", "auto_map": classes}
    (model / "config.json").write_text(json.dumps(config))


def with_own_module(model, marker):
    (model / "theirs.py").write_text(f"import os; os.mkdir({str(marker)!r})")
    first, second, *_ = json.loads((model / "modules.json").read_text())
    (model / "modules.json").write_text(json.dumps([first, second | {"type": "theirs.Module"}]))


def with_pickled_weights(model, marker):
    (model / "model.safetensors").unlink()
    torch.save({"weight": Marking(marker)}, model / "pytorch_model.bin")


@pytest.mark.parametrize("plant", [with_own_class, with_own_module, with_pickled_weights])
def test_a_text_model_that_brings_code_is_refused_unrun(folder, plant):
    model = shutil.copytree(resolve(MINILM, None, folder.path, {}).folder(), folder.path / "model")
    plant(model, marker := folder.path / "ran")
    with pytest.raises(ReelfuseError, match="Could not load 'model'"):
        folder.column(["a text"]).encoded("text", "model")
    assert not marker.exists()


def test_pickles_among_weights_and_vectors_are_refused_unrun(folder):
    marker = folder.path / "ran"
    folder.write("a.png", picture(0))
    torch.save({"weight": Marking(marker)}, folder.write("model/resnet18.pth", ""))
    folder.write("vectors.npz", pickle.dumps(Marking(marker)))
    with pytest.raises(ReelfuseError, match="Could not load"):
        folder.column(["a.png"]).encoded("image", "model")
    with pytest.raises(ReelfuseError, match="Could not read vectors"):
        folder.encoded("import", extra='path = "vectors.npz"', column=None)
    assert not marker.exists()


def test_a_store_and_an_exported_model_hold_nothing_that_can_run(films):
    films.cli("export", "genres", "-o", str(exported := films.path / "exported"))
    files = [*films.manifest.files(), *(path.name for path in exported.rglob("*") if path.is_file())]
    assert {file.rpartition(".")[2] for file in files} <= {"parquet", "json", "safetensors", "onnx"}
    config = json.loads((exported / "model.json").read_text())
    (exported / "model.json").write_text(json.dumps(config | {"model": "os.getcwd"}))
    assert "Install the package" in films.cli("predict", str(exported), "--plot", "A ghost.", ok=False)
    (exported / "model.json").write_text(json.dumps(config))
    record = json.loads((exported / "encoders.json").read_text())
    record["links"][0]["settings"]["model"] = "../elsewhere"
    (exported / "encoders.json").write_text(json.dumps(record))
    assert "outside its folder" in films.cli("predict", str(exported), "--plot", "A ghost.", ok=False)


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("strace"), reason="it needs strace")
def test_a_new_project_with_downloaded_models_connects_to_nothing(films, tmp_path):
    """Seen from the system's side, so that a library's native code counts too."""
    shutil.rmtree(films.path / "data")
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg", "-o", tmp_path / "calls"]
    commands = '"$0" run && "$0" report && "$0" predict genres --plot "A ghost." && "$0" search rain'
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "no graphs")}
    subprocess.run(
        [*trace, "sh", "-c", commands, BIN / "reelfuse"], cwd=films.path, env=environment, check=True
    )
    calls = (tmp_path / "calls").read_text()
    assert "exited with 0" in calls
    assert not re.findall(".*AF_INET.*", calls)
