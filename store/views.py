"""The SQL views over a manifest's files."""

from pathlib import Path

from store.manifest import Embedding, Manifest
from store.quoting import identifier, literal, parquet

_FIT = {"experiment": "VARCHAR", "model": "VARCHAR", "inputs": "VARCHAR", "seed": "INTEGER"}
_SCORED = {**_FIT, "fold": "INTEGER", "split": "VARCHAR"}

SHARED_VIEWS = {
    "failures": dict.fromkeys(["asset", "id", "reason"], "VARCHAR"),
    "metrics": {
        **_SCORED,
        **dict.fromkeys(["condition", "thresholds", "label", "metric"], "VARCHAR"),
        "value": "DOUBLE",
    },
    "predictions": {
        **_SCORED,
        **dict.fromkeys(["id", "label"], "VARCHAR"),
        **dict.fromkeys(["score", "predicted", "truth"], "DOUBLE"),
    },
}


def queries(root: Path, manifest: Manifest) -> dict[str, str]:
    """Each view's query, by name."""
    failures = [
        f"SELECT {literal(name)} AS asset, id, reason FROM {parquet(root / entry.file)} WHERE reason NOT NULL"
        for name, entry in manifest.embeddings.items()
        if entry.failed
    ]
    return {
        **{name: f"FROM {parquet(root / entry.file)}" for name, entry in manifest.datasets.items()},
        **{name: _embedding(root, manifest, entry) for name, entry in manifest.embeddings.items()},
        "failures": _union("failures", failures),
        "metrics": _union("metrics", _scores(root, manifest, "metrics")),
        "predictions": _union("predictions", _scores(root, manifest, "predictions")),
    }


def statements(root: Path, manifest: Manifest, condition: str = "true") -> list[str]:
    return [
        f"CREATE VIEW {identifier(name)} AS FROM ({query}) WHERE {condition}"
        for name, query in queries(root, manifest).items()
    ]


def _embedding(root: Path, manifest: Manifest, entry: Embedding) -> str:
    vectors = manifest.vectors[entry.fingerprint]
    width = vectors.form.width
    cast = {"dense": f"::FLOAT[{width}]", "sequence": f"::FLOAT[{width}][]"}.get(vectors.form.kind, "")
    return (
        f"SELECT id, vector{cast} AS vector "
        f"FROM {parquet(root / part.file for part in vectors.parts)} "
        f"JOIN {parquet(root / entry.file)} USING (hash) WHERE reason IS NULL"
    )


def _scores(root: Path, manifest: Manifest, table: str) -> list[str]:
    """Scores from inputs that the store has since replaced are left out: they would pass for current."""
    return [
        f"SELECT {literal(name)} AS experiment, {literal(fit.model)} AS model, "
        f"{literal('+'.join(fit.inputs))} AS inputs, {fit.seed} AS seed, * "
        f"FROM {parquet(root / getattr(fit, table))}"
        for name, entry in manifest.experiments.items()
        if not manifest.outdated(name)
        for fit in (manifest.fits[key] for key in entry.fits)
    ]


def _union(view: str, selects: list[str]) -> str:
    """The empty first branch fixes the columns' order and types, and fills in those that a file lacks."""
    columns = ", ".join(f"NULL::{kind} AS {identifier(name)}" for name, kind in SHARED_VIEWS[view].items())
    return " UNION ALL BY NAME ".join([f"SELECT {columns} WHERE false", *selects])
