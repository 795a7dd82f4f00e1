"""The `reelfuse` command. Each command imports what it needs, so that `--help` stays quick."""

import atexit
import gc
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipelines.cli import completion, using

if TYPE_CHECKING:
    from pipelines.project import Project


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except Exception as error:
            from pipelines.cli.faults import message_for

            if message := message_for(error, context.params["folder"]):
                raise click.ClickException(message) from error
            raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-C",
    "--project",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The project's folder, if it is not this one.",
)
@click.version_option(package_name="reelfuse")
@click.pass_context
def main(context: click.Context, folder: Path) -> None:
    """Embed a table's text and media once, query the vectors, and compare fusion models on them."""
    context.obj = folder
    # torch and Dagster make millions of objects that live until the end. Searching them for cycles, again
    # and again and once more at exit, would take seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@main.command()
@click.argument(
    "directory", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path), default="demo"
)
@click.pass_obj
def demo(folder: Path, directory: Path) -> None:
    """Make a small synthetic project in DIR and run all of it."""
    from pipelines.cli.running import run_demo

    run_demo(folder / directory)


@main.command()
@click.argument("table", metavar="[TABLE|DIR]", type=click.Path(path_type=Path), required=False)
@click.option("--recipe", metavar="NAME", help="A known study, such as mmimdb. A wrong name lists them all.")
@click.pass_obj
def init(folder: Path, table: Path | None, recipe: str | None) -> None:
    """Write a commented reelfuse.toml from a TABLE's columns, a DIR of media, or a recipe."""
    from pipelines.cli.drafting import write_project_file

    if bool(table) == bool(recipe):
        raise click.UsageError("Give either a TABLE, a DIR or --recipe NAME.")
    click.echo(write_project_file(folder, table or str(recipe)))


@main.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=completion.ASSETS)
@click.option("--refresh", is_flag=True, help="Fetch every media URL, and try every failed file, again.")
@click.pass_obj
def run(folder: Path, names: tuple[str, ...], refresh: bool) -> None:
    """Bring these assets, or all, up to date. Only missing work is done."""
    from pipelines.cli.running import run_assets

    run_assets(_project(folder), names, refresh)


@main.command()
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
@click.option("--browser/--no-browser", default=True, help="Open the page once it is up.")
@click.pass_obj
def ui(folder: Path, port: int, browser: bool) -> None:
    """Open the Dagster UI on this project."""
    from pipelines.cli.serving import serve

    serve(_project(folder), port, browser)


@main.command()
@click.pass_obj
def status(folder: Path) -> None:
    """Say what is fresh, stale or failed, and why."""
    from pipelines.cli.status import show_status

    show_status(_project(folder))


@main.command()
@click.argument("query")
@using.FORMAT
@click.pass_obj
def sql(folder: Path, query: str, form: str) -> None:
    """Run a DuckDB query over the store."""
    from pipelines.cli.queries import print_query

    print_query(folder, query, form)


@main.command()
@click.argument("name", shell_complete=completion.ASSETS)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="[default: named after NAME]")
@click.option(
    "--layout",
    type=click.Choice(["mmimdb", "mmbt", "huggingface", "multibench"]),
    help="Write an MM-IMDb dataset, with its posters, as others' code reads it.",
)
@click.option("--embedding", "embeddings", multiple=True, help="For multibench, if several would fit.")
@using.which_model
@click.pass_obj
def export(folder: Path, /, name: str, **options: Any) -> None:
    """Write a view as Parquet, an experiment's model as a folder, or a datasheet as Markdown."""
    from pipelines.cli.exporting import export_asset

    click.echo(f"Wrote {export_asset(folder, name, **options)}")


@main.command()
@click.argument("experiments", metavar="[EXPERIMENT]...", nargs=-1, shell_complete=completion.EXPERIMENTS)
@click.option(
    "--format", "form", type=click.Choice(["html", "markdown", "latex"]), default="html", show_default=True
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="[default: report.html, .md or .tex]",
)
@click.pass_obj
def report(folder: Path, experiments: tuple[str, ...], form: str, output: Path | None) -> None:
    """Write one page on which inputs matter, which model wins, and whether the difference is real."""
    from pipelines.report import write_report

    click.echo(f"Wrote {write_report(_project(folder), experiments, form, output)}")


@main.command()
@click.argument("embedding", required=False, shell_complete=completion.EMBEDDINGS)
@click.option(
    "--experiment",
    metavar="NAME",
    shell_complete=completion.EXPERIMENTS,
    help="Whose labels and errors colour the map.",
)
@click.option("--port", type=click.IntRange(1, 65535), default=5055, show_default=True)
@click.option("--browser/--no-browser", default=True, help="Open the page once it is up.")
@click.pass_obj
def explore(folder: Path, embedding: str | None, experiment: str | None, port: int, browser: bool) -> None:
    """Open a 2-D map of an embedding, with its pictures, neighbours and filters."""
    from pipelines.explore import serve

    serve(_project(folder), embedding, experiment, port, browser)


@main.command("gc")
@click.pass_obj
def collect_garbage(folder: Path) -> None:
    """Free the vectors and models that no asset uses, and merge small parts."""
    from pipelines.cli import upkeep

    upkeep.collect_garbage(_project(folder))


@main.command()
@click.pass_obj
def verify(folder: Path) -> None:
    """Check every stored file against its hash, and set damaged ones aside for `run` to make again."""
    from pipelines.cli.upkeep import verify_store

    verify_store(_project(folder))


@main.command()
@click.pass_obj
def schema(folder: Path) -> None:
    """Write the project file's JSON Schema, by which editors complete and check it."""
    from pipelines.project.schema import DIRECTIVE, write

    click.echo(f"Wrote {write(folder)}. An editor finds it if reelfuse.toml begins: {DIRECTIVE}", nl=False)


for command in using.COMMANDS:
    main.add_command(command)


def _project(folder: Path) -> "Project":
    from pipelines import project
    from store import catalog

    loaded = project.load(folder)
    catalog.refresh_if_possible(loaded.root)
    return loaded
