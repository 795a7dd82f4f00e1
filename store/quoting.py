"""Names, text and paths, written into SQL so that they stay what they are."""

import glob
from collections.abc import Iterable
from pathlib import Path


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """A path for DuckDB's readers, which take `*`, `?` and `[` for patterns."""
    return literal(glob.escape(str(path)))


def parquet(paths: Path | Iterable[Path]) -> str:
    """A table expression over Parquet files. A folder named `a=b` on the way is only a folder."""
    files = ", ".join(map(file_literal, [paths] if isinstance(paths, Path) else paths))
    return f"read_parquet([{files}], hive_partitioning = false)"


def literals(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"
