"""How the commands print: log lines that leave progress bars whole, and tables."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from tqdm import tqdm

from pipelines.escaping import printable
from pipelines.markdown import cell_text


class _AboveTheBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        stream = sys.stdout if record.levelno == logging.INFO else sys.stderr
        tqdm.write(prefix + printable(record.getMessage()), stream)
        stream.flush()


@contextmanager
def showing_logs(quiet: bool = False) -> Iterator[None]:
    """Where there can be no progress bar, as in a log file, each checkpoint gets a line instead.

    `quiet` shows warnings alone, and so leaves the standard output to the result.
    """
    handler = _AboveTheBars(
        logging.WARNING if quiet else logging.INFO if sys.stderr.isatty() else logging.DEBUG
    )
    loggers = [logging.getLogger(name) for name in ("pipelines", "fusion", "store")]
    for logger in loggers:
        logger.setLevel(logging.DEBUG)
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)


def print_table(rows: Sequence[Mapping[str, str | float | Text | None]], title: str = "") -> None:
    table = Table(
        box=box.SIMPLE_HEAD, title=title or None, title_justify="left", title_style="bold", pad_edge=False
    )
    for name, value in rows[0].items():
        table.add_column(
            Text(printable(name)),
            justify="right" if isinstance(value, float | None) else "left",
            overflow="fold",
        )
    for row in rows:
        table.add_row(
            *(one if isinstance(one, Text) else Text(printable(cell_text(one))) for one in row.values())
        )
    Console(width=None if sys.stdout.isatty() else 160).print(table)
