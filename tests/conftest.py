import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Downloaded models are shared with the user's cache. Compiled graphs are not, since they are under test.
os.environ.setdefault(
    "HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface").expanduser())
)
USER_CACHE = os.environ.get("XDG_CACHE_HOME", str(Path("~/.cache").expanduser()))
os.environ.setdefault("PLAYWRIGHT_BROWSERS_PATH", str(Path(USER_CACHE, "ms-playwright")))
os.environ.setdefault("PIP_CACHE_DIR", str(Path(USER_CACHE, "pip")))
os.environ["XDG_CACHE_HOME"] = CACHE = tempfile.mkdtemp(prefix="reelfuse-tests-")

from pipelines import demo  # noqa: E402
from tests.projects import Folder  # noqa: E402
from tests.services import Services  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_unconfigure():
    shutil.rmtree(CACHE, ignore_errors=True)


@pytest.fixture
def folder(tmp_path):
    """An empty project, under a path that would trip careless SQL."""
    path = tmp_path / "it's [a] k=v project"
    path.mkdir()
    return Folder(path)


@pytest.fixture(scope="session")
def built_demo(tmp_path_factory):
    films = Folder(demo.create(tmp_path_factory.mktemp("films") / "demo", films=160, screened=0))
    films.write("reelfuse.toml", (films.path / "reelfuse.toml").read_text().partition("# The other")[0])
    films.edit(
        "reelfuse.toml", '["gmu", "concat"]', '["gmu"]\noptions = {gmu = {epochs = 3}, single = {epochs = 3}}'
    )
    films.cli("run")
    return films


@pytest.fixture
def films(built_demo, folder):
    """A copy of a small demo project that has been run."""
    shutil.copytree(built_demo.path, folder.path, dirs_exist_ok=True)
    return folder


@pytest.fixture
def shared_data():
    path = Path(__file__).parents[2] / "shared" / "data"
    if not path.exists():
        pytest.skip("the real sample data is not here")
    return path


@pytest.fixture(autouse=True)
def impatient_client(monkeypatch, request):
    if not request.node.get_closest_marker("live"):
        monkeypatch.setattr("pipelines.web.client.FIRST_WAIT", 0.005)
        monkeypatch.delenv("OMDB_API_KEY", raising=False)


@pytest.fixture
def services():
    with Services(films=36) as server:
        yield server


@pytest.fixture
def fresh(folder, services):
    """The `mmimdb-fresh` recipe as far as its datasheet, pointed at the stand-ins."""
    folder.cli("init", "--recipe", "mmimdb-fresh")
    recipe = (folder.path / "reelfuse.toml").read_text()
    folder.write("reelfuse.toml", services.settings(recipe.partition("[embeddings")[0]))
    return folder


@pytest.fixture(scope="session")
def vggish_weights(tmp_path_factory):
    """Random weights in the checkpoint of the reference port, and that network."""
    from tests.recordings import random_vggish

    path = tmp_path_factory.mktemp("vggish") / "random.pth"
    return path, random_vggish(path)
