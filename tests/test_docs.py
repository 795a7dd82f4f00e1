"""The manual's examples run as they are written, on a small demo."""

import re
from pathlib import Path

import pytest

from pipelines import project

DOCS = Path(__file__).parents[1] / "docs"


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["store.md", "fusion.md"])
def test_the_python_examples_run(films, page, monkeypatch):
    monkeypatch.chdir(films.path)
    for example in examples(page, "python"):
        exec(example, {})


def test_the_sql_examples_give_rows(built_demo):
    assert all(built_demo.sql(example) for example in examples("store.md", "sql"))


def test_the_project_file_examples_are_valid(folder):
    folder.write(
        "reelfuse.toml",
        "\n".join(
            [
                *examples("project-file.md", "toml"),
                *examples("encoders.md", "toml"),
                *examples("experiments.md", "toml"),
                '[datasets.ratings]\npath = "r.csv"\n[datasets.users]\npath = "u.csv"',
            ]
        ),
    )
    assert {"movies", "recent", "genres"} <= set(project.load(folder.path).names)
