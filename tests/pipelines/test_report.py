import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from pipelines import project
from pipelines.recipes import RECIPES, recipe
from tests.planted import study

HOSTILE = "<img src=x onerror=alert(1)> & $\\input{x}_50% *b*"


def opened(path):
    """The page's headings, text and pictures, in a browser that may fetch nothing else."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        events = []
        for event in ("request", "dialog", "console"):
            page.on(event, lambda one: events.append(one))
        page.goto(path.as_uri())
        assert len(events) == 1
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.evaluate("[...document.images].every(one => one.naturalWidth > 0)")
        return (
            page.locator("h2").all_inner_texts(),
            page.inner_text("body"),
            page.locator("figure img").count(),
        )


def test_the_page_stands_alone_and_shows_the_ranking_the_gates_and_the_posters(films):
    films.cli("report")
    headings, text, posters = opened(films.path / "report.html")
    assert {"Ranking", "Trained on fewer inputs", "With an input taken away", "By label"} < set(headings)
    assert {"What the gates lean on", "Learning curves", "Cost against quality"} < set(headings)
    [(model, mean)] = films.sql("SELECT model, mean FROM comparisons WHERE chosen")
    assert f"Use {model} on" in text
    assert f"test f1_macro is {mean:.3f}" in text
    assert posters >= 12

    films.edit("reelfuse.toml", "epochs = 3", "epochs = 2")
    assert "not up to date" in films.cli("report", ok=False)


def test_labels_stay_text_in_every_format_and_published_figures_stand_beside_ours(folder):
    settings = 'inputs = ["a", "b"]\nmodels = ["gmu"]\npublished = [{model = "gmu", f1_macro = 0.123}]'
    study(folder, settings)
    folder.write(
        "items.csv",
        (folder.path / "items.csv")
        .read_text()
        .replace("['A', 'B']", "A|B")
        .replace("['A']", "A")
        .replace("['B']", "B")
        .replace("B", HOSTILE),
    )
    folder.cli("run")
    for form in ("html", "markdown", "latex"):
        folder.cli("report", "--format", form)
    headings, text, _ = opened(folder.path / "report.html")
    assert HOSTILE in text
    assert {"Beside the published figures", "Right only when fused"} < set(headings)
    [(fixed,)] = folder.sql("SELECT mean FROM comparisons WHERE inputs = 'a+b' AND thresholds = 'fixed'")
    markdown, latex = ((folder.path / name).read_text() for name in ("report.md", "report.tex"))
    assert f"| gmu | {fixed:.3f} | 0.123 |" in markdown
    assert r"\<img src=x onerror=alert\(1\)\>" in markdown
    assert r"\& \$\textbackslash{}input\{x\}\_50\%" in latex


def test_a_file_of_the_users_is_not_overwritten(films):
    films.write("report.md", "my notes")
    assert "is not a report" in films.cli("report", "--format", "markdown", ok=False)


def test_a_regression_without_dev_or_test_rows_has_a_report_that_says_so(folder):
    columns = {"split": ["train"] * 400, "amount": np.random.default_rng(0).random(400)}
    study(folder, 'inputs = ["a", "b"]\nmodels = ["gmu"]', columns=columns).edit(
        "reelfuse.toml", 'target = "y"', 'target = "amount"'
    )
    folder.cli("run")
    folder.cli("report")
    assert "There are no test rows" in (folder.path / "report.html").read_text()


def test_the_gate_recipe_finds_the_hidden_switch_and_plots_it(folder):
    folder.cli("init", "--recipe", "gate")
    folder.cli("run")
    query = recipe("gate").partition('reelfuse sql "')[2].partition('"')[0]
    assert folder.sql(query)[0][0] > 0.8
    folder.cli("report")
    assert "The gate over the two inputs" in opened(folder.path / "report.html")[0]


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_is_a_valid_project_with_an_experiment(folder, name):
    folder.cli("init", "--recipe", name)
    assert project.load(folder.path).experiments
