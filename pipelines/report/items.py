"""The single items that a report shows, each with its picture."""

import base64
from typing import Any, NamedTuple

from pipelines.report.findings import Findings
from pipelines.report.previews import TITLES, columns, thumbnail
from store.quoting import identifier, parquet
from store.reader import records

SHOWN = 6
MAX_TEXT = 170
_OF_THE_FIT = "experiment = $1 AND split = $2 AND seed = $3"


class Card(NamedTuple):
    title: str
    text: str
    picture: str
    """A data URL, or empty."""
    facts: list[tuple[str, str]]


def leaning(findings: Findings) -> dict[str, list[Card]]:
    """For each input, the items that lean on it most, of those that have every input."""
    if not (gated := findings.gated):
        return {}
    query = (
        f"SELECT id, share FROM (FROM shares WHERE {_OF_THE_FIT} AND model = $4 AND inputs = $5) "
        f"QUALIFY min(share) OVER (PARTITION BY id) > 0 AND input = $6 ORDER BY share DESC, id LIMIT {SHOWN}"
    )
    found = {}
    for name in gated["inputs"].split("+"):
        rows = findings.store.sql(query, [*_parameters(findings, gated), name]).fetchall()
        found[name] = [_card(findings, one, [(name, f"{share:.0%}")]) for one, share in rows]
    return {name: cards for name, cards in found.items() if cards}


def rescued(findings: Findings) -> list[Card]:
    """Items whose labels the best fusion has exactly right, and every input alone has wrong."""
    if not (best := findings.best_fusion):
        return []
    predicted = identifier(best["thresholds"] or "fixed")
    query = f"""
        WITH answers AS (
            SELECT id, model = 'single' AS alone, inputs, bool_and({predicted} = truth) AS correct,
                string_agg(label, ', ' ORDER BY label) FILTER ({predicted} = 1) AS said
            FROM {_predictions(findings, best)} WHERE split = $1 AND label NOT NULL GROUP BY ALL
        )
        SELECT id, list([if(alone, inputs || ' alone', 'fused'), ifnull(said, 'none')] ORDER BY alone, inputs)
        FROM answers GROUP BY id HAVING bool_and(correct <> alone) ORDER BY hash(id) LIMIT {SHOWN}
    """
    return [_card(findings, one, said) for one, said in findings.store.sql(query, [best["split"]]).fetchall()]


def _predictions(findings: Findings, best: dict[str, Any]) -> str:
    """The files, since the view has only each model's own thresholds."""
    keys = [(best["model"], best["inputs"]), *(key for key in findings.fits if key[0] == "single")]
    return parquet(findings.store.root / findings.fits[key][0].predictions for key in keys)


def _parameters(findings: Findings, row: dict[str, Any]) -> list[Any]:
    seed = findings.fits[row["model"], row["inputs"]][0].seed
    return [findings.name, row["split"], seed, row["model"], row["inputs"]]


def _card(findings: Findings, one: str, facts: list[tuple[str, str]]) -> Card:
    project, dataset = findings.project, findings.study.dataset
    [row] = records(findings.store.sql(f"FROM {identifier(dataset)} WHERE id = ?", [one]))
    cells = {name.lower(): str(value) for name, value in row.items() if value}
    texts, media = (
        [cells[name] for name in columns(project, dataset, takes) if name in cells]
        for takes in ("text", "files")
    )
    title = next((cells[name] for name in TITLES if name in cells), one)
    text = next((cell for cell in texts if cell != title), "")
    picture = thumbnail(project, dataset, media)
    return Card(
        title,
        text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT].rpartition(' ')[0]} …",
        f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}" if picture else "",
        facts,
    )
