"""Asset checks. Each reads what is in the store, and takes its name and description from its function."""

from collections.abc import Callable

import dagster as dg
import numpy as np

from fusion.study import leaks
from pipelines.markdown import plain
from pipelines.steps import Step
from store import Store, forms, parts
from store.atomic import replacing
from store.quoting import identifier

MIN_COVERAGE = 0.95


def disjoint_splits(step: Step, store: Store) -> dg.AssetCheckResult:
    """No group is in two splits, and no two rows in different splits have the same inputs."""
    source, table = step.project.datasets[step.name], identifier(step.name)
    columns = {name.lower(): identifier(name) for name in store.manifest.datasets[step.name].columns}
    group = columns.get(source.group.strip().lower()) if source.group else None
    embedded = {
        column.lower()
        for one in step.project.embeddings.values()
        if one.dataset == step.name and one.encoder.takes in ("text", "files")
        for column in one.columns
    }
    content = [column for name, column in columns.items() if name in embedded]

    def straddling(key: str) -> int:
        keys = f"SELECT 1 FROM {table} WHERE {key} NOT NULL GROUP BY {key} HAVING min(split) <> max(split)"
        return store.sql(f"SELECT count(*) FROM ({keys})").fetchall()[0][0]

    groups = straddling(group) if group else 0
    copies = straddling(_inputs_hash(content)) if content else 0
    return dg.AssetCheckResult(
        passed=not groups and not copies,
        severity=dg.AssetCheckSeverity.ERROR if groups else dg.AssetCheckSeverity.WARN,
        description=f"{groups:,} groups and {copies:,} repeated rows are in more than one split",
    )


def _inputs_hash(columns: list[str]) -> str:
    filled = " OR ".join(f"{column} NOT NULL" for column in columns)
    return f"(CASE WHEN {filled} THEN hash({', '.join(columns)}) END)"


def coverage(step: Step, store: Store) -> dg.AssetCheckResult:
    """At least 95% of the dataset's rows have a vector."""
    manifest = store.manifest
    embedding = manifest.embeddings[step.name]
    total = manifest.datasets[embedding.dataset].rows - embedding.withheld
    lacking = f"{embedding.failed:,} failed and {total - embedding.rows - embedding.failed:,} are blank"
    return dg.AssetCheckResult(
        passed=embedding.rows >= MIN_COVERAGE * total,
        severity=dg.AssetCheckSeverity.WARN,
        description=f"{embedding.rows:,} of {total:,} rows have a vector; {lacking}",
        metadata={"coverage": embedding.rows / total},
    )


def finite_vectors(step: Step, store: Store) -> dg.AssetCheckResult:
    """No stored vector holds NaN or infinity."""
    manifest = store.manifest
    vectors = manifest.vectors[manifest.embeddings[step.name].fingerprint]
    # A part that has passed is not read again until its file is touched.
    passed, broken = store.root / ".cache" / "finite" / manifest.embeddings[step.name].fingerprint, 0
    known = set(passed.read_text().split() if passed.exists() else [])
    stamps = {one.file: f"{one.file}:{(store.root / one.file).stat().st_ctime_ns}" for one in vectors.parts}
    if vectors.form.kind not in ("tokens", "pixels"):
        new = vectors.model_copy(
            update={"parts": [part for part in vectors.parts if stamps[part.file] not in known]}
        )
        magnitudes = (forms.magnitudes(vectors.form, rows) for _, rows in parts.blocks(store.root, new))
        broken = sum(int(np.count_nonzero(~np.isfinite(some))) for some in magnitudes)
    if not broken:
        with replacing(passed) as draft:
            draft.write_text(" ".join(stamps.values()))
    return dg.AssetCheckResult(passed=not broken, description=f"{broken:,} vectors are not finite")


def no_near_duplicates(step: Step, store: Store) -> dg.AssetCheckResult:
    """No dev or test item is nearly the same as a train item, in any input's vectors."""
    study = step.project.experiments[step.name].study
    return _warning(list(map(str, leaks.near_duplicates(store, study.dataset, study.inputs))))


def no_giveaway(step: Step, store: Store) -> dg.AssetCheckResult:
    """No input alone predicts the target all but perfectly."""
    return _warning(leaks.giveaways(store, step.name))


def _warning(findings: list[str]) -> dg.AssetCheckResult:
    description = "; ".join(findings) or "none was found"
    return dg.AssetCheckResult(
        passed=not findings, severity=dg.AssetCheckSeverity.WARN, description=plain(description)
    )


CHECKS: dict[str, list[Callable[[Step, Store], dg.AssetCheckResult]]] = {
    "datasets": [disjoint_splits],
    "embeddings": [coverage, finite_vectors],
    "experiments": [no_near_duplicates, no_giveaway],
}
