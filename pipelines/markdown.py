"""Users' text in Markdown, where it must stay text."""

import re
from collections.abc import Mapping, Sequence

from fusion.study.results import figure
from pipelines.web.errors import without_secrets

MAX_CELL = 80


def plain(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, so names keep theirs."""
    return re.sub(r"[\\`*{}\[\]()<>#|!&~:@$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def unescaped(markdown: str) -> str:
    """What `plain` was given, for a terminal."""
    return re.sub(r"\\(.)", r"\1", markdown)


def markdown_table(rows: Sequence[Mapping[str, object]], cell: int = MAX_CELL) -> str:
    if not rows:
        return ""
    lines = [
        map(plain, rows[0]),
        ["---"] * len(rows[0]),
        *([_cell(value, cell) for value in row.values()] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell_text(value: object) -> str:
    return figure(value) if isinstance(value, float) else "" if value is None else str(value)


def _cell(value: object, limit: int) -> str:
    text = cell_text(value)
    # A signed URL's token would otherwise be kept in the history.
    text = without_secrets(text[: 100 * limit])
    return plain(text if len(text) <= limit else text[: limit - 1] + "…")
