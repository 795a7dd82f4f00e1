import subprocess
import sys
from pathlib import Path

import pytest

from tests.pipelines.test_ui import assets, eventually, serving
from tests.projects import BIN

CHECKOUT = Path(__file__).parents[1]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.mark.full
def test_a_wheel_and_a_git_url_give_a_working_command_in_a_clean_environment(tmp_path):
    run(BIN / "python", "-m", "build", "--outdir", tmp_path, cwd=CHECKOUT)
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pip, reelfuse = tmp_path / "env/bin/pip", tmp_path / "env/bin/reelfuse"
    for name, source in {"wheel": next(tmp_path.glob("*.whl")), "git": f"git+{CHECKOUT.as_uri()}"}.items():
        run(pip, "install", source, cwd=tmp_path)
        assert "f1_macro" in run(reelfuse, "demo", name, cwd=tmp_path)
        folder = tmp_path / name
        assert "Horror" in run(reelfuse, "predict", "genres", "--plot", "A vengeful ghost.", cwd=folder)
        with serving([reelfuse, "ui", "--no-browser"], folder) as address:
            eventually(lambda address=address: "genres" in assets(address, "FRESH"))
        run(pip, "uninstall", "--yes", "reelfuse", cwd=tmp_path)
