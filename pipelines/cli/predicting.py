"""`reelfuse predict`."""

from pathlib import Path
from typing import Any

import click
import duckdb

from pipelines import prediction
from pipelines.cli.queries import print_relation
from pipelines.cli.saving import copy
from pipelines.cli.terminal import print_table, showing_logs
from store import ReelfuseError
from store.atomic import replacing

SHOWN_ROWS, SHOWN_LABELS = 100, 3


def print_predictions(
    folder: Path,
    experiment: str,
    item: tuple[str, ...],
    model: str | None,
    inputs: tuple[str, ...],
    form: str,
    output: Path | None,
) -> None:
    given = _given(item)
    if output and output.suffix.lower() not in (".csv", ".json", ".parquet"):
        raise ReelfuseError("--output must end in .csv, .json or .parquet.")
    if output and isinstance(given, Path) and output.resolve() == given.resolve():
        raise ReelfuseError("--output names the table itself, which would be lost. Choose another file.")
    exported = Path(experiment, prediction.chain.FILE).exists()
    if exported and (model or inputs):
        raise ReelfuseError(f"{experiment} holds one exported model, so --model and --input cannot apply.")
    pipeline = prediction.load(experiment) if exported else prediction.load(folder, experiment, model, inputs)
    with showing_logs(quiet=True):
        table = pipeline.predict(given)
    if troubled := len(table) - table["problem"].null_count:
        click.echo(
            f"Warning: {troubled:,} of {len(table):,} rows lack an input. `problem` says why.", err=True
        )
    if output:
        with replacing(output) as draft:
            copy(duckdb.from_arrow(table), draft, output.suffix.lower()[1:])
        click.echo(f"Wrote {len(table):,} rows to {output}")
    elif form == "table":
        print_table([_line(row, bool(troubled)) for row in table.slice(0, SHOWN_ROWS).to_pylist()])
        if len(table) > SHOWN_ROWS:
            click.echo(f"These are the first of {len(table):,} rows. For all, use --format or --output.")
    else:
        print_relation(duckdb.from_arrow(table), form)


def _given(words: tuple[str, ...]) -> Path | dict[str, str]:
    if len(words) == 1 and not words[0].startswith("--"):
        return Path(words[0])
    item, remaining = {}, iter(words)
    for word in remaining:
        name, equals, value = word.removeprefix("--").partition("=")
        if not word.startswith("--") or not (equals or (value := next(remaining, "--")) != "--"):
            raise click.UsageError(f"Give one TABLE, or --COLUMN VALUE for each column. '{word}' is neither.")
        item[name] = value
    return item


def _line(row: dict[str, Any], with_problem: bool) -> dict[str, Any]:
    """A row's likeliest labels in one cell, since a column for each would not fit a terminal."""
    chances = {key[2:]: value for key, value in row.items() if key.startswith("p_") and value is not None}
    line = {key: value for key, value in row.items() if key == "id" or key.startswith("predicted")}
    if any(key.startswith("p_") for key in row):
        predicted = row["predicted"] if isinstance(row["predicted"], list) else [row["predicted"]]
        likeliest = sorted(chances, key=lambda label: -chances[label])[: max(SHOWN_LABELS, len(predicted))]
        line["predicted"] = ", ".join(str(one) for one in predicted if one is not None)
        line["probabilities"] = ", ".join(f"{label} {chances[label]:.2f}" for label in likeliest)
    shares = {key[6:]: value for key, value in row.items() if key.startswith("share_") and value}
    line["shares"] = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
    return line | ({"problem": row["problem"] or ""} if with_problem else {})
