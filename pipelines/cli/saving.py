"""A query's result as a file."""

import mmap
import re
from itertools import count
from pathlib import Path

import click
import duckdb

from pipelines.escaping import FORMULA, guarded, guarded_sql
from store.quoting import identifier, literal

COPY_OPTIONS = {"csv": "FORMAT csv, HEADER", "json": "FORMAT json, ARRAY", "parquet": "FORMAT parquet"}
GUARDED = f"""(?m)(^|,)"?'{FORMULA}""".encode()


def copy(relation: duckdb.DuckDBPyRelation, path: Path, form: str) -> None:
    if form == "csv":
        relation = relation.select(
            ", ".join(map(_as_text, count(1), relation.columns, map(str, relation.types)))
        )
    relation.query("__result", f"COPY __result TO {literal(path)} ({COPY_OPTIONS[form]})")
    if form == "csv":
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if content.find(b"'") >= 0 and re.search(GUARDED, content):
                click.echo(
                    "Warning: an apostrophe was put before cells that a spreadsheet would run as formulas. "
                    "JSON and Parquet keep them as they are.",
                    err=True,
                )


def _as_text(position: int, name: str, kind: str) -> str:
    value = guarded_sql(f"#{position}") if re.match("VARCHAR$|ENUM|JSON$|BLOB$", kind) else f"#{position}"
    return f"{value} AS {identifier(guarded(name))}"
