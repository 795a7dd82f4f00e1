"""`reelfuse sql`."""

import re
import shutil
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import click

import store
from store import catalog
from store.quoting import identifier, literal

COPY_OPTIONS = {"csv": "FORMAT csv, HEADER", "json": "FORMAT json, ARRAY"}
MAX_ROWS = 100


def print_query(folder: Path, query: str, form: str) -> None:
    relation = open_store(folder).sql(query)
    if relation is None:  # A statement such as COPY has no result.
        return
    if form == "table":
        columns = map(_abridged, count(1), relation.columns, map(str, relation.types))
        width = shutil.get_terminal_size((160, 0)).columns
        relation.select(", ".join(columns)).show(max_rows=MAX_ROWS, max_width=width)
        return
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "result")
        relation.query("__result", f"COPY __result TO {literal(result)} ({COPY_OPTIONS[form]})")
        with result.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)


def _abridged(position: int, name: str, kind: str) -> str:
    """A whole vector would fill the screen. CSV and JSON keep every value."""
    value = f"#{position}"
    if re.fullmatch(r"FLOAT\[\d\d+\]", kind):
        value = (
            f"rtrim([round(x, 3) FOR x IN {value}[:4]]::VARCHAR, ']') || ', … ' || len({value}) || ' values]'"
        )
    return f"{value} AS {identifier(name)}"


def open_store(folder: Path) -> store.Store:
    opened = store.open(folder)
    with suppress(OSError):  # A read-only store can still be queried.
        catalog.refresh(opened.root)
    manifest = opened.manifest
    if behind := list(filter(manifest.outdated, manifest.names)):
        click.echo(
            f"Warning: {', '.join(behind)} came from data that has since changed. "
            "Their scores are hidden until `reelfuse run`.",
            err=True,
        )
    return opened
