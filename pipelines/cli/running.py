"""`reelfuse run` and `reelfuse demo`."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from shutil import which

import click

from fusion.study import results
from pipelines.cli.terminal import print_table, showing_logs
from pipelines.project import Project, load
from pipelines.steps import steps_of
from pipelines.steps.freshness import needed_for, note_superseded, own_state
from store import Store, catalog
from store.hashing import hash_values
from store.manifest import Manifest
from store.writer import writing

NEXT = """\
Next:
{activate}  cd {folder}
  reelfuse ui          # the asset graph and its history
  reelfuse status      # edit a plot in movies.csv, and see what goes stale
  reelfuse run         # which then encodes that one row
  reelfuse report      # one page on which inputs and which model matter
  reelfuse predict genres --plot "A tailor wakes a vengeful ghost."
  reelfuse search "a heist in the rain"
  reelfuse sql "SELECT inputs, label, value FROM metrics WHERE split = 'test' AND metric = 'ap' LIMIT 6"

For your own data: reelfuse init TABLE"""


def run_assets(project: Project, names: Sequence[str], refresh: bool = False) -> None:
    if project.bucket:
        with writing(project.root, project.bucket):
            catalog.refresh(project.root)
    steps, manifest = steps_of(project), Manifest.load(project.root)
    manifest.retain(project.names)
    # Starting Dagster takes most of a run with nothing to do, so it is left out if it has seen this state.
    last_seen = project.dagster_home / "last-clean-run"
    with showing_logs():
        needed = needed_for(steps, names or project.names, manifest)
        seen = last_seen.exists() and last_seen.read_text() == _state(project, needed)
        if seen and not refresh and all(own_state(steps[name], manifest).kind == "fresh" for name in needed):
            for name in needed:
                click.echo(f"{name}: {steps[name].unchanged(manifest).summary}")
        else:
            from pipelines.assets.history import materialize

            if experiments := manifest.experiments.keys() & needed:
                with writing(project.root, project.bucket) as writer:
                    note_superseded(steps, experiments, writer)
            materialize(project, needed, refresh)
            last_seen.write_text(_state(project, needed))
    _print_results(Store(project.root), needed)


def run_demo(folder: Path) -> None:
    from pipelines import demo

    project = load(demo.create(folder))
    click.echo(
        f"The demo in {folder} has synthetic films: generated plots, posters and trailers, real encoders."
    )
    run_assets(project, [])
    script = Path(sys.prefix, "bin", "activate")
    activate = f"  source {shlex.quote(str(script))}\n" if script.exists() and not which("reelfuse") else ""
    click.echo("The films are synthetic, so these scores say nothing about real ones.\n")
    click.echo(NEXT.format(activate=activate, folder=shlex.quote(str(folder))))


def _state(project: Project, needed: list[str]) -> str:
    return hash_values(Manifest.load(project.root).model_dump(), project.names, needed)


def _print_results(store: Store, names: list[str]) -> None:
    manifest = store.manifest
    if any(entry.failed for name, entry in manifest.embeddings.items() if name in names):
        click.echo('To see why rows failed: reelfuse sql "FROM failures"')
    for name in filter(manifest.experiments.__contains__, names):
        if rows := results.comparisons(store, name):
            click.echo()
            print_table(results.ranking(rows), f"{name}: {results.caption(rows)}")
            click.echo(" ".join(results.recommendation(rows)))
