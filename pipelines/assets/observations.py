"""Observed sources: how Dagster learns that a table, a picture or a model folder has changed."""

import warnings
from collections.abc import Sequence

import dagster as dg

from pipelines.assets.placement import Placement
from pipelines.markdown import plain
from pipelines.steps import Step
from store import ReelfuseError
from store.hashing import hash_values
from store.manifest import Manifest

SECONDS_BETWEEN_LOOKS = 10
DATA_VERSION_TAG = "dagster/data_version"

warnings.filterwarnings("ignore", ".*observable_source_asset", dg.BetaWarning)


def observed_source(step: Step, placement: Placement) -> dg.SourceAsset:
    @dg.observable_source_asset(
        key=placement.files_key(step),
        group_name=placement.name("files"),
        description=plain(f"Watches {step.watched}."),
    )
    def source() -> dg.DataVersion:
        return dg.DataVersion(hash_values(files_now(step)))

    return source


def watcher(steps: Sequence[Step], placement: Placement) -> dg.SensorDefinition:
    @dg.sensor(
        name=placement.name("watch_files"),
        minimum_interval_seconds=SECONDS_BETWEEN_LOOKS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def watch_files(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Marks assets as stale when their files change. It starts no runs."""
        events = [_news(context.instance, placement.files_key(step), files_now(step)) for step in steps]
        return dg.SensorResult(asset_events=[event for event in events if event])

    return watch_files


def record_what_was_read(context: dg.AssetExecutionContext, key: dg.AssetKey, files: dict[str, str]) -> None:
    """Tie a materialization to the files that it really read, which the sensor may not have seen yet."""
    if event := _news(context.instance, key, files):
        context.instance.report_runless_asset_event(event)
    # Dagster noted the source's version before the step began, and would record that one.
    context.get_step_execution_context().wipe_input_asset_version_info(key)


def files_now(step: Step) -> dict[str, str]:
    try:
        return step.files(Manifest.load(step.project.root))
    except ReelfuseError as error:
        # Its run will report this. Raised here, it would hide the news of every other asset.
        return {"error": str(error)}


def _news(
    instance: dg.DagsterInstance, key: dg.AssetKey, files: dict[str, str]
) -> dg.AssetObservation | None:
    tags = {DATA_VERSION_TAG: hash_values(files)}
    for record in instance.fetch_observations(key, limit=1).records:
        if record.asset_observation and tags.items() <= record.asset_observation.tags.items():
            return None
    return dg.AssetObservation(key, tags=tags)
