"""The manual's examples run as they are written, on a small demo."""

import re
import shlex
from pathlib import Path

import pytest
from PIL import Image

from pipelines import project
from tests.projects import MINILM, RESNET

DOCS = Path(__file__).parents[1] / "docs"


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert found
    return found


def commands(page):
    return [shlex.split(line, comments=True)[1:] for one in examples(page, "sh") for line in one.splitlines()]


@pytest.mark.parametrize("page", ["store.md", "fusion.md", "predict.md", "search.md"])
def test_the_python_examples_run(films, page, monkeypatch):
    monkeypatch.chdir(films.path)
    for example in examples(page, "python"):
        exec(example, {})


@pytest.mark.parametrize("page", ["predict.md", "search.md"])
def test_the_commands_run(films, page, monkeypatch):
    monkeypatch.chdir(films.path)
    assert all(films.cli(*command) for command in commands(page))


def test_the_five_minute_guide_works_on_a_table_of_products_with_smaller_models(folder, monkeypatch):
    monkeypatch.chdir(folder.path)
    lines = examples("your-data.md", "csv")[0].splitlines()
    (folder.path / "photos").mkdir()
    for n in range(1, 61):
        Image.new("RGB", (40, 40), (200 * (n % 2), 4 * n, 50)).save(f"photos/{n:04}.jpg")
        what, category = [("drill for the shed", "tools"), ("kettle for the stove", "kitchen")][n % 2]
        lines += [f"{n:04},A size {n} {what},photos/{n:04}.jpg,{category}"] * (n > 2)
    folder.write("products.csv", "\n".join(lines))
    first, *others = commands("your-data.md")
    folder.cli(*first)
    folder.edit("reelfuse.toml", "google-bert/bert-base-uncased", MINILM)
    folder.edit("reelfuse.toml", "timm/resnet50.a1_in1k", RESNET)
    folder.edit("reelfuse.toml", '# models = ["gmu", "concat"]', 'models = "logistic"\ndefaults.epochs = 2')
    outputs = {command[0]: folder.cli(*command) for command in others}
    assert "kettle" in outputs["search"].splitlines()[3]
    assert "kettle" not in outputs["similar"]
    assert (folder.path / "category-model/encoders.json").exists()


def test_the_sql_examples_give_rows(built_demo):
    assert all(built_demo.sql(example) for example in examples("sql.md", "sql"))


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert heading in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in titles], (
                    page.name
                )


def test_the_project_file_examples_are_valid(folder):
    folder.write(
        "reelfuse.toml",
        "\n".join(
            [
                *examples("project-file.md", "toml"),
                *examples("encoders.md", "toml"),
                *examples("experiments.md", "toml"),
                *examples("search.md", "toml"),
                '[datasets.ratings]\npath = "r.csv"\n[datasets.users]\npath = "u.csv"',
            ]
        ),
    )
    assert {"movies", "recent", "genres"} <= set(project.load(folder.path).names)
