"""The splits that we draw. They are saved in `splits/`, and a row keeps its split for good."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import duckdb

from pipelines.escaping import guarded, restored
from pipelines.sources.columns import SPLITS, find
from pipelines.sources.source import DEFAULT_RATIOS, Source
from pipelines.sources.stratification import ROWS, Unit, stratify
from store import ReelfuseError
from store.atomic import replacing
from store.quoting import identifier

NAMES = list(SPLITS)


def saved_at(folder: Path, name: str, source: Source) -> Path:
    """Other settings draw another split, so they are in the name, and no saved split is overwritten."""
    settings = [
        "-".join(f"{100 * ratio:g}" for ratio in source.ratios) if source.ratios != DEFAULT_RATIOS else "",
        "by-" + re.sub(r"\W", "_", source.group.lower()) if source.group else "",
        f"seed-{source.seed}" if source.seed else "",
        f"first-{source.limit}" if source.limit else "",
    ]
    return folder / "splits" / ".".join(filter(None, [name, *settings, "csv"]))


def draw(
    db: duckdb.DuckDBPyConnection, table: str, source: Source, targets: list[str], path: Path
) -> dict[str, str]:
    """Each id's split: the given one, the saved one, or a new one by the labels and `targets`, now saved."""
    columns = db.sql(f"FROM {table}").columns
    given = (
        db.sql(f"SELECT id, split FROM {table} WHERE split NOT NULL").fetchall() if "split" in columns else []
    )
    ours = _load(path)
    saved = ours | dict(given)
    group = identifier(find(source.group, columns, "group")) if source.group else "NULL"
    labels = [identifier(find(label, columns, "labels")) for label in source.label_columns]
    labels += [f"[{column}::VARCHAR]" for column in _classes(db, table, targets)]
    unit = f"coalesce('group ' || {group}::VARCHAR, 'id ' || id)"
    rows = db.sql(f"SELECT {', '.join(['id', unit, *labels])} FROM {table}").fetchall()

    settled: dict[str, int] = {}
    for row_id, key, *_ in rows:
        if row_id in saved and settled.setdefault(key, NAMES.index(saved[row_id])) != NAMES.index(
            saved[row_id]
        ):
            raise ReelfuseError(
                f"{path} puts the rows of {key} in different splits. "
                "Remove their lines from it, or delete it to draw the whole split again."
            )
    if all(row[0] in saved for row in rows):
        return saved

    units: dict[str, Unit] = defaultdict(Counter)
    for _, key, *lists in rows:
        units[key].update({ROWS, *((column, one) for column, some in enumerate(lists) for one in some or ())})
    drawn = stratify(units, settled, source.ratios, source.seed)
    new = {row_id: NAMES[drawn[key]] for row_id, key, *_ in rows if row_id not in saved}
    lines = [(guarded(one), split) for one, split in sorted((ours | new).items())]
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("id", "split"), *lines])
    return saved | new


def _classes(db: duckdb.DuckDBPyConnection, table: str, targets: list[str]) -> Iterator[str]:
    """The targets that hold one class a row, with enough rows to a class for sharing them out."""
    rows = db.sql(f"FROM {table}")
    for name, kind in zip(rows.columns, map(str, rows.types), strict=True):
        if name.lower() in map(str.lower, targets) and not kind.endswith("]"):
            column = identifier(name)
            if rows.aggregate(f"3 * count(DISTINCT {column}) <= count(*)").fetchall()[0][0]:
                yield column


def _load(path: Path) -> dict[str, str]:
    saved: dict[str, str] = {}
    if path.exists():
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            for number, row in enumerate(csv.reader(file), 1):
                if not row or row == ["id", "split"]:
                    continue
                if (
                    len(row) != 2
                    or "\ufffd" in row[0]
                    or row[1] not in NAMES
                    or saved.setdefault(restored(row[0]), row[1]) != row[1]
                ):
                    raise ReelfuseError(
                        f"Row {number} of {path} must give one id its one split, in UTF-8, and is {row}."
                    )
    return saved
