"""The asset for each table of the project file."""

import sqlite3
from collections.abc import Iterator
from typing import Any

import dagster as dg

from pipelines.assets.checks import CHECKS
from pipelines.assets.metadata import metadata_of
from pipelines.assets.observations import record_what_was_read
from pipelines.assets.placement import Placement
from pipelines.markdown import plain
from pipelines.sources.received import AssetSource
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


def asset_of(step: Step, placement: Placement) -> dg.AssetsDefinition:
    key, feeder, checks = placement.key(step.name), placement.feeder(step), CHECKS.get(step.group, [])
    files = placement.files_key(step) if step.watched else None
    source = step.project.datasets.get(step.name)
    receiver = source if placement.deployed and isinstance(source, AssetSource) else None
    spec = dg.AssetSpec(
        key,
        deps=[*map(placement.key, step.upstream), *filter(None, [files, feeder])],
        description=plain(step.description),
        group_name=placement.name(step.group),
        code_version=step.recipe,
        kinds=KINDS[step.group],
    )
    check_specs = [
        dg.AssetCheckSpec(check.__name__, asset=key, description=check.__doc__) for check in checks
    ]

    @dg.multi_asset(
        name=placement.name(f"make_{step.name}"),
        specs=[spec],
        check_specs=check_specs,
        ins={"rows": dg.AssetIn(feeder)} if receiver else None,
    )
    def asset(
        context: dg.AssetExecutionContext, **loaded: Any
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        try:
            if receiver:
                receiver.receive(step.project.folder, loaded["rows"])
            outcome = bring_up_to_date(step, refresh=REFRESH_TAG in context.run.tags)
        except (ReelfuseError, OSError, sqlite3.OperationalError) as error:
            raise dg.Failure(f"{step.name}: {error}", allow_retries=False) from None
        if files:
            record_what_was_read(context, files, outcome.asset.origin.files)
        store = Store(step.project.root)
        version = dg.DataVersion(outcome.asset.version)
        yield dg.MaterializeResult(
            asset_key=key, data_version=version, metadata=metadata_of(step, outcome, store)
        )
        for check in checks:
            yield check(step, store)._replace(check_name=check.__name__)

    return asset
