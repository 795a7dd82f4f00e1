"""`reelfuse run` and `reelfuse demo`."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from shutil import which

import click

from fusion.results import headline
from pipelines.assets.history import materialize
from pipelines.cli.terminal import print_table, showing_logs
from pipelines.project import Project, load
from pipelines.steps import steps_of
from pipelines.steps.freshness import needed_for
from store import Store
from store.manifest import Manifest

NEXT = """\
Next:
{activate}  cd {folder}
  reelfuse ui          # the asset graph and its history
  reelfuse status      # edit a plot in movies.csv, and see what goes stale
  reelfuse run         # which then encodes that one row
  reelfuse sql "SELECT label, value FROM metrics WHERE model = 'gmu' AND split = 'test' AND metric = 'f1'"

For your own data: reelfuse init TABLE"""


def run_assets(project: Project, names: Sequence[str], refresh: bool = False) -> None:
    with showing_logs():
        needed = needed_for(steps_of(project), names or project.names, Manifest.load(project.root))
        materialize(project, needed, refresh)

    store = Store(project.root)
    if any(entry.failed for name, entry in store.manifest.embeddings.items() if name in needed):
        click.echo('To see why rows failed: reelfuse sql "FROM failures"')
    for name in filter(project.experiments.__contains__, needed):
        split, rows = headline(store, name)
        if rows:
            click.echo()
            print_table(rows, f"{name}: scores on the {split} rows, in order of the dev scores")


def run_demo(folder: Path) -> None:
    from pipelines import demo

    click.echo(
        f"The demo in {folder} has {demo.FILMS} synthetic films: generated plots and posters, real encoders."
    )
    run_assets(load(demo.create(folder)), [])
    script = Path(sys.prefix, "bin", "activate")
    activate = f"  source {shlex.quote(str(script))}\n" if script.exists() and not which("reelfuse") else ""
    click.echo("The films are synthetic, so these scores say nothing about real ones.\n")
    click.echo(NEXT.format(activate=activate, folder=shlex.quote(str(folder))))
