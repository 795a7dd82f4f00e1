"""Editors, shells and other packages."""

import json
import os
import subprocess
import tomllib
from importlib.resources import files
from pathlib import Path

import pytest
from jsonschema import Draft4Validator

from pipelines.project import schema
from pipelines.recipes import RECIPES, recipe
from tests.pipelines.test_painting import shop
from tests.projects import BIN
from tests.test_docs import examples


@pytest.fixture(scope="module")
def validator():
    Draft4Validator.check_schema(found := schema.schema())
    return Draft4Validator(found)


def test_the_schema_takes_every_recipe_and_example(validator):
    texts = [*map(recipe, RECIPES), (files("pipelines.demo") / "reelfuse.toml").read_text()]
    for page in ("project-file.md", "encoders.md", "experiments.md"):
        texts += [f'{one}\n[datasets.any]\npath = "a"' for one in examples(page, "toml")]
    for text in texts:
        validator.validate(tomllib.loads(text))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("dimensions", "dimension"),
        ("= 128", '= "many"'),
        ('"vggish"', '"vgish"'),
        ("step_noise", "stepnoise"),
        ("path =", "#"),
    ],
)
def test_the_schema_finds_a_mistake(validator, old, new):
    assert not validator.is_valid(tomllib.loads(recipe("memorability").replace(old, new)))


def test_init_points_editors_at_the_schema_which_has_each_settings_note(folder):
    folder.cli("init", "--recipe", "gate")
    name = (folder.path / "reelfuse.toml").read_text().splitlines()[0].removeprefix("#:schema ")
    assert "The side of a square, in pixels." in json.dumps(json.loads((folder.path / name).read_text()))


def test_the_shell_completes_commands_and_the_projects_names_and_help_imports_nothing_heavy(folder):
    folder.cli("init", "--recipe", "gate")

    def offered(line):
        asked = {
            "_REELFUSE_COMPLETE": "bash_complete",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        done = subprocess.run(
            [BIN / "reelfuse"], cwd=folder.path, env=os.environ | asked, capture_output=True, text=True
        )
        return [one.removeprefix("plain,") for one in done.stdout.split()]

    assert offered("reelfuse pre") == ["predict"]
    assert offered("reelfuse run t") == ["task", "text"]
    assert offered("reelfuse similar 1 --by ") == ["visual", "text", "gate"]
    assert not folder.imports_of("--help")[1] & {"duckdb", "numpy", "pydantic", "dagster"}


def test_another_package_adds_an_encoder_and_a_model(folder, tmp_path):
    source = Path(__file__).parents[2] / "examples/plugin"
    subprocess.run(
        [BIN / "pip", "install", "--quiet", "--target", tmp_path / "site", source],
        check=True,
        capture_output=True,
    )
    shop(folder, 150).table(
        None,
        """
        [embeddings]
        spelt = { dataset = "items", column = "text", encoder = "letters" }
        [experiments.e]
        inputs = "spelt"
        target = "label"
        models = ["maximum"]
        defaults = { hidden = 16, epochs = 8, learning_rate = 0.02, input_dropout = 0 }
        """,
    )
    for arguments in (
        ["run"],
        ["predict", "e", "--model", "maximum", "--text", "a new hinge", "--format", "json"],
    ):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run(
            [BIN / "reelfuse", *arguments], cwd=folder.path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)[0]["predicted"] == "hinge"
    assert "there is no encoder 'letters'" in folder.cli("status", ok=False)
