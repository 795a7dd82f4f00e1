"""The commands that use what was built."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from pipelines.cli import completion

F = TypeVar("F", bound=Callable[..., Any])
FORMAT = click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True
)


def which_model(command: F) -> F:
    click.option(
        "--input", "inputs", multiple=True, metavar="NAME", help="Chooses among models of one name."
    )(command)
    return click.option(
        "--model", metavar="NAME", help="One of the experiment's.  [default: what dev chose]"
    )(command)


def _neighbours(command: F) -> F:
    by = "An embedding, or an experiment for its fused vectors. Repeat it to combine several."
    options = [
        click.option("--by", multiple=True, metavar="NAME", shell_complete=completion.SPACES, help=by),
        click.option("-k", type=click.IntRange(1), default=10, show_default=True, help="How many rows."),
        click.option("--where", metavar="SQL", help="A condition on the dataset's columns."),
        click.option("--exact", is_flag=True, help="Leave the embedding's approximate index aside."),
        FORMAT,
    ]
    for option in reversed(options):
        option(command)
    return command


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("experiment", shell_complete=completion.EXPERIMENTS)
@click.argument("item", metavar="[TABLE | --COLUMN VALUE...]", nargs=-1, type=click.UNPROCESSED)
@which_model
@FORMAT
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="A .csv, .json or .parquet file."
)
@click.pass_obj
def predict(folder: Path, /, experiment: str, item: tuple[str, ...], **options: Any) -> None:
    """Give new rows their labels, with EXPERIMENT's model or an exported folder.

    \b
      reelfuse predict genres new_films.csv
      reelfuse predict genres --plot "A heist in the rain" --poster heist.jpg
    """
    from pipelines.cli.predicting import print_predictions

    print_predictions(folder, experiment, item, **options)


@click.command()
@click.argument("item", metavar="ID")
@_neighbours
@click.pass_obj
def similar(folder: Path, /, item: str, form: str, **options: Any) -> None:
    """List the rows that are nearest to the one with this ID."""
    from pipelines import search
    from pipelines.cli.queries import print_neighbours

    print_neighbours(search.similar(folder, item, **options), form)


@click.command()
@click.argument("text", required=False)
@click.option("--image", type=click.Path(exists=True, dir_okay=False), help="A picture to search with.")
@_neighbours
@click.pass_obj
def search(folder: Path, /, form: str, **options: Any) -> None:
    """List the rows that are nearest to a TEXT or a picture."""
    from pipelines import search
    from pipelines.cli.queries import print_neighbours

    print_neighbours(search.search(folder, **options), form)


COMMANDS = [predict, similar, search]
