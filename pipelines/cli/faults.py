"""Which errors are the user's to fix, and so are shown as a message and not as a traceback."""

import re
import shutil
import sqlite3
from pathlib import Path

import click
import duckdb

from pipelines.escaping import printable
from store.errors import VERIFY, ReelfuseError
from store.reader import FOLDER

# Each library has its own words for it, and Dagster's are a page of SQL.
NO_ROOM = r"No space left on device|disk is full|Disk quota exceeded"
NEARLY_FULL_BYTES = 2**20


def message_for(error: Exception, folder: Path) -> str | None:
    if isinstance(error, BrokenPipeError | click.ClickException | click.exceptions.Exit | click.Abort):
        return None
    message, root = printable(str(error)), (folder / FOLDER).resolve()
    expected = isinstance(error, ReelfuseError | duckdb.Error | sqlite3.OperationalError | OSError)
    if root.exists() and shutil.disk_usage(root).free < NEARLY_FULL_BYTES:
        if re.search(NO_ROOM, message) or "Stack Trace" in message or not expected:
            return f"The disk of {root} is full. Make room and run again: what was finished is kept."
        message += f"\nThe disk of {root} is full, or nearly."
    if re.search(r"[a-z]/\w+/[0-9a-f]{32}\.(parquet|safetensors)", message) and VERIFY not in message:
        message += f"\n{VERIFY}"
    return message if expected else None
