"""The SQL views over a manifest's files."""

from pathlib import Path

from store.entries import Embedding, Experiment
from store.manifest import Manifest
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
    "shares": {**_SCORED, **dict.fromkeys(["id", "input"], "VARCHAR"), "share": "DOUBLE"},
    "comparisons": {
        **dict.fromkeys(["experiment", "model", "inputs", "metric", "thresholds"], "VARCHAR"),
        "rank": "INTEGER",
        "chosen": "BOOLEAN",
        "ranked_on": "VARCHAR",
        "ranked_by": "DOUBLE",
        "split": "VARCHAR",
        "seeds": "INTEGER",
        **dict.fromkeys(
            ["mean", "deviation", "low", "high", "gap", "gap_low", "gap_high", "p_value"], "DOUBLE"
        ),
    },
}


SCORE_VIEWS = SHARED_VIEWS.keys() - {"failures"}

# `query_table` looks a view up by its name when the macro is called.
MACROS = [
    """CREATE MACRO nearest(embedding, query, k := 10) AS TABLE
    SELECT id, array_cosine_similarity(vector, cast_to_type(query, vector)) AS similarity
    FROM query_table(embedding) ORDER BY similarity DESC, id LIMIT k""",
    """CREATE MACRO neighbours(embedding, item, k := 10) AS TABLE
    WITH own AS (
        SELECT CASE WHEN count(*) = 0 THEN error(embedding || ' has no vector for the id ' || item)
            ELSE first(vector) END AS target
        FROM query_table(embedding) WHERE id = item::VARCHAR
    )
    SELECT id, array_cosine_similarity(vector, (SELECT target FROM own)) AS similarity
    FROM query_table(embedding) WHERE id <> item::VARCHAR ORDER BY similarity DESC, id LIMIT k""",
]


def queries(root: Path, manifest: Manifest) -> dict[str, str]:
    """Each view's query, by name."""
    failures = [
        f"SELECT {literal(name)} AS asset, id, reason FROM {parquet(root / entry.file)} WHERE reason NOT NULL"
        for name, entry in manifest.embeddings.items()
        if entry.failed
    ]
    # Scores from inputs that the store has since replaced are left out: they would pass for current.
    current = {name: one for name, one in manifest.experiments.items() if not manifest.outdated(name)}
    comparisons = [
        f"SELECT {literal(name)} AS experiment, * FROM {parquet(root / one.file)}"
        for name, one in current.items()
    ]
    return {
        **{name: f"FROM {parquet(root / entry.file)}" for name, entry in manifest.datasets.items()},
        **{name: _embedding(root, manifest, entry) for name, entry in manifest.embeddings.items()},
        "failures": _union("failures", failures),
        **{
            view: _union(view, _of_fits(root, manifest, current, view))
            for view in ("metrics", "predictions", "shares")
        },
        "comparisons": _union("comparisons", comparisons),
    }


def statements(root: Path, manifest: Manifest, condition: str = "true") -> list[str]:
    return MACROS + [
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


def _of_fits(root: Path, manifest: Manifest, experiments: dict[str, Experiment], view: str) -> list[str]:
    """One scan for each experiment, however many fits it has. A file says whose rows it holds."""
    columns = ", ".join(identifier(name) for name in SHARED_VIEWS[view] if name != "experiment")
    files = {
        name: [root / file for key in entry.fits if (file := getattr(manifest.fits[key], view))]
        for name, entry in experiments.items()
    }
    return [
        f"SELECT {literal(name)} AS experiment, {columns} FROM {parquet(some)}"
        for name, some in files.items()
        if some
    ]


def _union(view: str, selects: list[str]) -> str:
    """The empty first branch fixes the columns' order and types, and fills in those that a file lacks."""
    columns = ", ".join(f"NULL::{kind} AS {identifier(name)}" for name, kind in SHARED_VIEWS[view].items())
    return " UNION ALL BY NAME ".join([f"SELECT {columns} WHERE false", *selects])
