import json
import re
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from pipelines import project
from tests.projects import Folder


@pytest.mark.full
def test_the_demo_says_that_it_is_synthetic_and_its_suggested_query_works(folder):
    output = folder.cli("demo", "films")
    demo = Folder(folder.path / "films")
    assert "synthetic" in output
    assert "Western" in demo.cli("sql", re.search(r'reelfuse sql "(.*)"', output)[1])
    f1 = "SELECT max(value) FROM metrics WHERE split = 'test' AND metric = 'f1_macro' AND condition IS NULL"
    [(_,), (gmu,), (single,)] = demo.sql(f"{f1} AND experiment = 'genres' GROUP BY model ORDER BY model")
    assert demo.sql(f"{f1} AND inputs = 'trailer_sound'")[0][0] > 0.6
    assert not demo.failures
    assert gmu > single + 0.1


def test_the_demo_overwrites_nothing(folder):
    folder.write("mine/movies.csv", "mine")
    assert "not empty" in folder.cli("demo", "mine", ok=False)


def test_a_run_with_nothing_changed_imports_no_torch(films):
    for _ in range(2):
        output, modules = films.imports_of("run")
        assert "plot_minilm: 0 encoded" in output
        assert "f1_macro" in output
        assert not modules & {"torch", "openvino", "transformers"}


NO_NETWORK = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("NETWORK", arguments[1:], flush=True)
        raise OSError("no network")
sys.addaudithook(refuse)
from pipelines.cli import main
main(["run", "plot_minilm", "poster_resnet"], standalone_mode=False)
print("telemetry:", [name for name, module in sys.modules.items() if "openvino_telemetry" in name and module])
print("torch:", "torch" in sys.modules, "with a GPU:", bool(__import__("shutil").which("nvidia-smi")))
"""


def test_encoding_with_cached_models_needs_no_network_and_on_a_cpu_no_torch(films):
    films.edit("movies.csv", ",A ", ",One ")
    films.write("posters/0001.jpg", (films.path / "posters/0001.jpg").read_bytes() + b"\0")
    done = subprocess.run([sys.executable, "-c", NO_NETWORK], cwd=films.path, capture_output=True, text=True)
    assert done.stdout.count(": 1 encoded") == 2, done.stderr
    assert "NETWORK" not in done.stdout
    assert "telemetry: []" in done.stdout
    assert "torch: True with a GPU: False" not in done.stdout


def test_init_guesses_a_project_from_the_columns(films):
    (films.path / "reelfuse.toml").unlink()
    films.cli("init", str(films.path / "movies.csv"))
    guessed = project.load(films.path)
    assert guessed.datasets["movies"].labels == ["genres"]
    assert {e.columns[0]: e.encoder.name for e in guessed.embeddings.values()} == {
        "plot": "text",
        "poster": "image",
    }
    assert guessed.experiments["genres"].study.inputs == ["plot_bert", "poster_resnet"]
    assert "exists already" in films.cli("init", str(films.path / "movies.csv"), ok=False)


def test_init_copes_with_awkward_names_and_with_nothing_to_embed(folder):
    table = folder.write("2024 Metrics.csv", 'Item ID;"a ""b""\nc"\n1;2\n3;2\n')
    folder.cli("init", str(table))
    assert "read 2 rows" in folder.cli("run")


def test_status_says_what_is_stale_or_failed_and_why(films):
    assert films.cli("status").count("fresh") == 4
    films.edit("reelfuse.toml", 'column = "plot"', 'column = "plott"')
    assert re.search(r"plot_minilm +stale .*settings", films.cli("status"))
    assert "Did you mean 'plot'?" in films.cli("run", ok=False)
    assert re.search(r"plot_minilm +failed .*'plott'", films.cli("status"))


def test_sql_prints_a_table_csv_or_json(films):
    query = "SELECT id, vector FROM plot_minilm ORDER BY id LIMIT 2"
    assert "384 values]" in films.cli("sql", query)
    assert (
        films.cli("sql", "SELECT id, year > 0 AS ok FROM movies LIMIT 1;", "--format", "csv")
        == "id,ok\n0001,true\n"
    )
    rows = json.loads(films.cli("sql", query, "--format", "json"))
    assert [(row["id"], len(row["vector"])) for row in rows] == [("0001", 384), ("0002", 384)]


def test_export_writes_flat_parquet(films):
    films.cli("export", "plot_minilm", "-o", str(films.path / "out.parquet"))
    table = pq.ParquetFile(films.path / "out.parquet").read()
    assert table.column_names == ["id", "vector"]
    assert table["vector"].to_pylist() == films.store.matrix("plot_minilm", table["id"].to_pylist()).tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("labels =", "lables =", "[datasets.movies] has no setting 'lables'. Did you mean 'labels'?"),
        ("column =", "colum =", "has no setting 'colum'. Did you mean 'column'?"),
        ('"text"', '"txt"', "no encoder 'txt'. Did you mean 'text'?"),
        ('dataset = "movies"', 'dataset = "movie"', "no dataset 'movie'"),
        ('["gmu"]', '["gnu"]', "no model 'gnu'"),
        ("epochs = 3", "epochs = 0", "[experiments.genres.options.gmu], `epochs`"),
        ("[experiments.genres]", "[experiments.metrics]", "'metrics' is taken"),
        ("[experiments.genres]", "[experiments.My-Study]", "cannot name an asset"),
        ("[experiments.genres]", "[experiment.genres]", "Did you mean 'experiments'?"),
        ('target = "genres"', 'target = "plot"', "is made from its target"),
        ('target = "genres"', 'target = "genre"', "Did you mean 'genres'?"),
        ('"movies.csv"', '"films.csv"', "There is no file"),
        ('"movies.csv"', "movies.csv", "line 6"),
        ('column = "poster"', 'column = "year"', "holds BIGINT, not paths or URLs"),
    ],
)
def test_a_mistake_in_the_project_file_is_one_clear_message(films, old, new, message):
    films.edit("reelfuse.toml", old, new)
    output = films.cli("run", ok=False)
    assert message in output
    assert output.count("Error:") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "genre"], "Did you mean 'genres'?"),
        (["sql", "FROM nothing"], "does not exist"),
        (["export", "x"], "no view"),
    ],
)
def test_a_mistake_on_the_command_line_is_one_clear_message(films, arguments, message):
    assert message in films.cli(*arguments, ok=False)


@pytest.mark.parametrize("command", [["run"], ["status"], ["ui"], ["sql", "SELECT 1"]])
def test_outside_a_project_a_command_says_how_to_start_one(folder, command):
    assert "`reelfuse " in folder.cli(*command, ok=False)
    assert list(folder.path.iterdir()) == []
