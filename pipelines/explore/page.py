"""What Embedding Atlas is told about the table, and what the user is told about the map."""

from dataclasses import dataclass
from typing import Any

from pipelines.explore.subject import Subject
from pipelines.explore.table import Table
from pipelines.markdown import plain

PICTURE = (
    '{% if value %}<img loading="lazy" alt="" style="height: 96px; max-width: 160px; object-fit: contain" '
    'src="pictures/{{ value | escape }}">{% endif %}'
)
THEME = {"ordinalColors": ["#1f8fe0", "#9b3fd0", "#f01818"], "nullColor": "#d4d4d4"}
"""Errors run from blue to red, and rows without a score stay in the background."""
WHOLE_MAP = {"x": 0, "y": 0, "scale": 0.55}
"""At a scale of 1 the places span the view's longer side."""


@dataclass(frozen=True)
class Page:
    subject: Subject
    table: Table

    @property
    def notes(self) -> list[str]:
        subject, roles, shown = self.subject, self.table.roles, len(self.table.content)
        total = len(subject.store.ids(subject.embedding))
        count = f"{shown:,}" if shown == total else f"a sample of {shown:,} of its {total:,}"
        notes = [f"{subject.embedding}: {count} rows. A point's card ends in a link to its neighbours."]
        if subject.findings:
            notes.append(
                f"Colour by '{roles['colour']}', or by '{roles['error']}' for the errors of "
                f"{subject.findings.label(subject.findings.best)} in {subject.experiment}, "
                "on the rows that it did not train on."
            )
        elif subject.experiment:
            notes.append(
                f"No errors are shown, since {subject.experiment} is not up to date. "
                f"Run: reelfuse run {subject.experiment}"
            )
        return notes

    @property
    def metadata(self) -> dict[str, Any]:
        """As in the viewer's own static export, whose SQL runs in the browser."""
        roles, names = self.table.roles, self.table.content.column_names
        about = {"type": "markdown", "title": "About", "content": "\n\n".join(map(plain, self.notes))}
        place = {"x": "__x", "y": "__y"}
        fields = {"neighbors": "__neighbors", "text": roles["text"]}
        colour = roles["error" if self.subject.by_error and self.subject.findings else "colour"]
        charts = {
            "embedding": {"data": place | fields | {"category": colour}},
            # The first column is a picture or a name, whose place among the filters is free.
            "override": {roles["title"]: None, "id": None} | {names[0]: about},
        }
        # A card that held every column would not fit on the map. The table has them all.
        carded = [name for role, name in roles.items() if role not in ("colour", "outcome")]
        styles: dict[str, Any] = {name: {"display": "hidden"} for name in names if name not in carded}
        styles[roles["title"]] = {"display": "full"}
        if "picture" in roles:
            picture = {"renderer": "liquid-template", "options": {"template": PICTURE}, "display": "full"}
            styles[roles["picture"]] = picture
        props = {
            "data": {"id": "__row", "projection": place} | fields,
            "chartTheme": THEME,
            "embeddingViewConfig": {"autoLabelEnabled": roles["text"] != "id"},
            "defaultChartsConfig": charts,
            "initialState": {"columnStyles": styles, "chartStates": {"1": {"viewport": WHOLE_MAP}}},
        }
        return {"props": props, "isStatic": True, "database": {"type": "wasm", "load": True}}
