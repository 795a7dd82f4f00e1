"""Observed sources: how Dagster learns that a table, a picture or a model folder has changed."""

import warnings
from collections.abc import Sequence

import dagster as dg

from pipelines.markdown import plain
from pipelines.project import FILES_SUFFIX
from pipelines.steps import Step
from store.hashing import hash_values
from store.manifest import Manifest

SECONDS_BETWEEN_LOOKS = 10
DATA_VERSION_TAG = "dagster/data_version"

warnings.filterwarnings("ignore", ".*observable_source_asset", dg.BetaWarning)


def source_key(step: Step) -> dg.AssetKey:
    return dg.AssetKey(step.name + FILES_SUFFIX)


def observed_source(step: Step) -> dg.SourceAsset:
    @dg.observable_source_asset(
        key=source_key(step), group_name="files", description=plain(f"Watches {step.watched}.")
    )
    def source() -> dg.DataVersion:
        return dg.DataVersion(hash_values(_files_now(step)))

    return source


def watcher(steps: Sequence[Step]) -> dg.SensorDefinition:
    @dg.sensor(minimum_interval_seconds=SECONDS_BETWEEN_LOOKS, default_status=dg.DefaultSensorStatus.RUNNING)
    def watch_files(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Marks assets as stale when their files change. It starts no runs."""
        events = [_news(context.instance, step, _files_now(step)) for step in steps]
        return dg.SensorResult(asset_events=[event for event in events if event])

    return watch_files


def record_what_was_read(context: dg.AssetExecutionContext, step: Step, files: dict[str, str]) -> None:
    """Tie a materialization to the files that it really read, which the sensor may not have seen yet."""
    if step.watched and (event := _news(context.instance, step, files)):
        context.instance.report_runless_asset_event(event)
    # Dagster noted the source's version before the step began, and would record that one.
    context.get_step_execution_context().wipe_input_asset_version_info(source_key(step))


def _files_now(step: Step) -> dict[str, str]:
    return step.files(Manifest.load(step.project.root))


def _news(instance: dg.DagsterInstance, step: Step, files: dict[str, str]) -> dg.AssetObservation | None:
    tags = {DATA_VERSION_TAG: hash_values(files)}
    for record in instance.fetch_observations(source_key(step), limit=1).records:
        if record.asset_observation and tags.items() <= record.asset_observation.tags.items():
            return None
    return dg.AssetObservation(source_key(step), tags=tags)
