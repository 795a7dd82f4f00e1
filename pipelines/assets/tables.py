"""The asset for each table of the project file."""

import sqlite3
from collections.abc import Iterator

import dagster as dg

from pipelines.assets.checks import CHECKS
from pipelines.assets.metadata import metadata_of
from pipelines.assets.observations import record_what_was_read, source_key
from pipelines.markdown import plain
from pipelines.steps import Step
from pipelines.steps.freshness import bring_up_to_date
from store import ReelfuseError, Store

REFRESH_TAG = "reelfuse/refresh"
KINDS = {
    "datasets": {"duckdb", "parquet"},
    "datasheets": {"markdown"},
    "embeddings": {"python", "parquet"},
    "experiments": {"pytorch"},
}


def asset_of(step: Step) -> dg.AssetsDefinition:
    checks = CHECKS.get(step.group, [])
    spec = dg.AssetSpec(
        step.name,
        deps=[*step.upstream, *([source_key(step)] if step.watched else [])],
        description=plain(step.description),
        group_name=step.group,
        code_version=step.recipe,
        kinds=KINDS[step.group],
    )
    check_specs = [
        dg.AssetCheckSpec(check.__name__, asset=step.name, description=check.__doc__) for check in checks
    ]

    @dg.multi_asset(name=f"make_{step.name}", specs=[spec], check_specs=check_specs)
    def asset(
        context: dg.AssetExecutionContext,
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        try:
            outcome = bring_up_to_date(step, refresh=REFRESH_TAG in context.run.tags)
        except (ReelfuseError, OSError, sqlite3.OperationalError) as error:
            raise dg.Failure(f"{step.name}: {error}", allow_retries=False) from None
        record_what_was_read(context, step, outcome.asset.origin.files)
        store = Store(step.project.root)
        version = dg.DataVersion(outcome.asset.version)
        yield dg.MaterializeResult(
            asset_key=step.name, data_version=version, metadata=metadata_of(step, outcome, store)
        )
        for check in checks:
            yield check(step, store)._replace(check_name=check.__name__)

    return asset
