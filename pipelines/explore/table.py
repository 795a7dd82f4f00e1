"""The one table that the viewer gets: a dataset's rows, with their places, pictures and errors."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

from pipelines.explore import rows
from pipelines.explore.mistakes import mistakes
from pipelines.explore.projection import projection
from pipelines.explore.subject import Subject
from pipelines.report import previews
from store.hashing import hash_values

COLOURS = 10
"""The viewer's. It draws all rarer values in grey."""


@dataclass(frozen=True)
class Table:
    content: pa.Table
    roles: dict[str, str]
    """Which column is the `title`, `text`, `label` and `colour`; and any `picture` and `error`."""
    pictures: dict[str, list[str]]
    """A row's media cells, by the key in its `picture`."""


def assemble(subject: Subject) -> Table:
    points = projection(subject.store, subject.embedding)
    ids = points["id"].to_pylist()
    own = rows.dataset_rows(subject.store, subject.dataset, ids)
    spelt = {name.lower(): name for name in own.column_names}
    columns: dict[str, pa.Array] = {}
    roles: dict[str, str] = {}

    def encoded(takes: str) -> list[str]:
        names = previews.columns(subject.project, subject.dataset, takes, first=subject.embedding)
        return [spelt[name] for name in names if name in spelt]

    def add(role: str, name: str, values: pa.Array) -> None:
        while name in spelt:
            name += "_"
        roles[role], columns[name] = name, values

    def lead_with(role: str, name: str) -> None:
        roles[role], columns[name] = name, own[name]

    media = [[str(cell) for cell in row.values() if cell] for row in own.select(encoded("files")).to_pylist()]
    keys = [hash_values(cells) if cells else None for cells in media]
    if any(keys):
        add("picture", "picture", pa.array(keys))
    lead_with("title", next((spelt[name] for name in previews.TITLES if name in spelt), "id"))
    lead_with("label", spelt.get(subject.label.lower(), "split"))
    roles["colour"] = roles["label"]
    if subject.findings:
        scored = rows.aligned(mistakes(subject.findings), ids).drop_columns("id")
        for name in scored.column_names:
            add(name, name, scored[name])
    if pa.types.is_list((labels := own[roles["label"]]).type):
        add("colour", "main_label", _main_labels(labels.to_pylist()))
    texts = [name for name in encoded("text") if pa.types.is_string(own[name].type)]
    roles["text"] = next((name for name in texts if name != roles["title"]), roles["title"])

    for table in (own, points):
        columns |= {name: table[name] for name in table.column_names}
    pictures = {key: cells for key, cells in zip(keys, media, strict=True) if key}
    return Table(rows.published(pa.table(columns)), roles, pictures)


def _main_labels(lists: list[list[str] | None]) -> pa.Array:
    """One label for each row: its rarest that has a colour, or one common label would cover the map."""
    counts = Counter(label for labels in lists for label in labels or [])
    coloured = [label for label, _ in reversed(counts.most_common(COLOURS))]
    return pa.array(
        [next((one for one in coloured if one in labels), labels[0]) if labels else None for labels in lists],
        pa.string(),
    )
