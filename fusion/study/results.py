"""An experiment's results as small tables, for the terminal, Dagster and the report."""

from collections import defaultdict
from typing import Any

from fusion.metrics import METRICS
from store import Store
from store.reader import records

Table = list[dict[str, Any]]

SIGNIFICANT = 0.05


def figure(value: float) -> str:
    """Three decimals, or two digits where those would leave fewer."""
    return f"{value:.3f}" if abs(value) >= 0.01 or not value else f"{value:.2g}"


def noise_conditions(level: float) -> list[str]:
    """Their names in the `metrics` view."""
    return [f"{when} with noise {level:g}" for when in ("tested", "trained", "trained and tested")]


def comparisons(store: Store, experiment: str) -> Table:
    """With the thresholds that dev chose first, and then by rank. `fused` is true of paint too."""
    order = "bool_or(chosen) OVER (PARTITION BY thresholds) DESC, rank"
    rows = records(store.sql(f"FROM comparisons WHERE experiment = ? ORDER BY {order}", [experiment]))
    manifest = store.manifest
    joined = {name for name in manifest.embeddings if len(manifest.encoder(name).get("joins", [])) > 1}
    return [row | {"fused": "+" in row["inputs"] or row["inputs"] in joined} for row in rows]


def averages(
    store: Store, experiment: str, split: str
) -> dict[tuple[str, str], dict[tuple[Any, ...], float]]:
    """For each model and its inputs, the mean over seeds by (metric, thresholds, label, condition)."""
    query = (
        "SELECT model, inputs, metric, thresholds, label, condition, avg(value) FROM metrics "
        "WHERE experiment = ? AND split = ? AND fold IS NULL GROUP BY ALL"
    )
    found: dict[tuple[str, str], dict[tuple[Any, ...], float]] = defaultdict(dict)
    for model, inputs, *key, value in store.sql(query, [experiment, split]).fetchall():
        found[model, inputs][tuple(key)] = value
    return found


def by_fold(
    store: Store, experiment: str, metric: str, thresholds: str | None
) -> dict[tuple[Any, ...], dict[Any, float]]:
    """For each (model, inputs, label), the mean over seeds on each fold and on each other split."""
    query = (
        "SELECT model, inputs, label, coalesce('fold ' || (fold + 1), split), avg(value) FROM metrics "
        "WHERE experiment = ? AND metric = ? AND thresholds IS NOT DISTINCT FROM ? AND condition IS NULL "
        "AND (fold IS NULL) = (split <> 'held_out') GROUP BY 1, 2, 3, fold, split ORDER BY 3, fold, split"
    )
    found: dict[tuple[Any, ...], dict[Any, float]] = defaultdict(dict)
    for *key, where, value in store.sql(query, [experiment, metric, thresholds]).fetchall():
        found[tuple(key)][where] = value
    return found


def ranking(rows: Table) -> Table:
    """A line for each model, with the thresholds that dev chose, and its score with the others beside."""
    first, table = rows[0], []
    others = {(row["model"], row["inputs"]): row for row in rows if row["thresholds"] != first["thresholds"]}
    every = {name for row in rows for name in row["inputs"].split("+")}
    for row in (row for row in rows if row["thresholds"] == first["thresholds"]):
        line = {
            "model": row["model"],
            "inputs": "all" if row["inputs"].count("+") + 1 == len(every) > 1 else row["inputs"],
            row["ranked_on"].replace("_", " ") + " " * (row["ranked_on"] == row["split"]): row["ranked_by"],
            row["split"]: row["mean"],
            **({"± seeds": row["deviation"]} if row["seeds"] > 1 else {}),
            "95% interval": "" if row["low"] is None else f"{figure(row['low'])} – {figure(row['high'])}",
            "p, to the first": _p(row),
        }
        if other := others.get((row["model"], row["inputs"])):
            line[f"{other['thresholds']} thresholds"] = other["mean"]
        table.append(line)
    return table


def caption(rows: Table) -> str:
    first = rows[0]
    thresholds = f" with {first['thresholds']} thresholds" if first["thresholds"] else ""
    return f"{first['metric']}{thresholds}, ranked on the {first['ranked_on'].replace('_', '-')} rows"


def recommendation(rows: Table) -> list[str]:
    """In plain sentences. It compares like with like: every model with the same kind of thresholds."""
    best, *others = (row for row in rows if row["thresholds"] == rows[0]["thresholds"])
    sentences = [f"Use {title(best)}. Its {best['split']} {best['metric']} is {figure(best['mean'])}."]
    if best["low"] is None:
        return [
            *sentences,
            f"The {best['split']} rows, or their groups, are too few or too alike to say how sure that is.",
        ]
    sign, alone = METRICS[best["metric"]].sign, [row for row in others if not row["fused"]]
    if not best["fused"] and len(alone) < len(others):
        sentences.append("Fusion has not been shown to help: one input alone ranks first.")
    elif best["fused"] and alone:
        # It has to beat them all, so the one that is told of is the hardest to beat.
        rival = max(alone, key=lambda row: sign * row["mean"])
        helps = all(_differs(row) and sign * row["gap"] < 0 for row in alone)
        sentences.append(
            f"Fusion {'helps' if helps else 'has not been shown to help'}: the best with one input, "
            f"{title(rival)}, scores {figure(rival['mean'])} (p: {_p(rival)})."
        )
    if close := [title(row) for row in others if not _differs(row)]:
        more = f" and {len(close) - 4} more" if len(close) > 4 else ""
        sentences.append(f"These rows cannot tell it from {', '.join(close[:4])}{more}.")
    if better := [row for row in others if _differs(row) and sign * row["gap"] > 0]:
        advice = "Rank by `folds`, but do" if best["ranked_on"] == "dev" else "Do"
        sentences.append(
            f"On the {best['split']} rows {title(better[0])} does better, so the ranking is unsteady. "
            f"{advice} not switch on the strength of test rows."
        )
    if best["seeds"] == 1:
        sentences.append("With one seed, the intervals leave out the luck of training; set `seeds` for that.")
    return sentences


def title(row: dict[str, Any]) -> str:
    return f"{row['model']} on {row['inputs'].replace('+', ' + ')}"


def _differs(row: dict[str, Any]) -> bool:
    return row["p_value"] is not None and row["p_value"] < SIGNIFICANT


def _p(row: dict[str, Any]) -> str:
    return "" if row["p_value"] is None else "< 0.001" if row["p_value"] < 0.001 else f"{row['p_value']:.3f}"
