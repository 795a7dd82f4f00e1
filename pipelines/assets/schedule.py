"""The schedule that keeps a project fresh. It asks the manifest what is due, as `reelfuse status` does."""

from collections.abc import Sequence

import dagster as dg

from pipelines.assets.observations import DATA_VERSION_TAG, files_now
from pipelines.assets.placement import Placement
from pipelines.steps import Step
from pipelines.steps.freshness import own_state
from store.hashing import hash_values
from store.manifest import Manifest

EVERY_MINUTE = "* * * * *"
TRIES = 3
SCHEDULE_TAG = "reelfuse/schedule"
NAME = "keep_fresh"
UNFINISHED = [dg.DagsterRunStatus[word] for word in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED")]


def keeper(steps: Sequence[Step], placement: Placement, cron: str | None) -> dg.ScheduleDefinition:
    """Without `cron` it is there to be switched on in the UI."""
    name = placement.name(NAME)
    keys = [placement.key(step.name) for step in steps]

    @dg.schedule(
        name=name,
        cron_schedule=cron or EVERY_MINUTE,
        job=dg.define_asset_job(placement.name("catch_up"), dg.AssetSelection.assets(*keys)),
        default_status=dg.DefaultScheduleStatus.RUNNING if cron else dg.DefaultScheduleStatus.STOPPED,
    )
    def keep_fresh(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Materializes what is stale, and starts no run if nothing is."""
        ours = {SCHEDULE_TAG: name}
        for run in context.instance.get_runs(dg.RunsFilter(statuses=UNFINISHED, tags=ours), limit=1):
            return dg.SkipReason(f"Run {run.run_id} has not ended.")
        due, held, tries = _plan(context.instance, steps, placement)
        if due:
            return dg.RunRequest(asset_selection=list(map(placement.key, due)), tags=ours | tries)
        if held:
            return dg.SkipReason(
                f"{held[0]} is still not up to date after {TRIES} tries. It is tried again when its settings "
                "or inputs change, or when you materialize it."
            )
        return dg.SkipReason("Everything is up to date.")

    return keep_fresh


def _plan(
    instance: dg.DagsterInstance, steps: Sequence[Step], placement: Placement
) -> tuple[list[str], list[str], dict[str, str]]:
    """The assets to make, those that are held back, and the tags by which this run counts as a try."""
    project = steps[0].project
    manifest = Manifest.load(project.root)
    manifest.retain(project.names)
    due: list[str] = []
    held: list[str] = []
    tries: dict[str, str] = {}
    for step in steps:
        if any(name in held for name in step.upstream):
            held.append(step.name)
        elif any(name in due for name in step.upstream):
            due.append(step.name)
        elif work := _work(instance, step, placement, manifest):
            tag = {f"reelfuse/try-{work}": step.name}
            if instance.get_runs_count(dg.RunsFilter(tags=tag)) < TRIES:
                due.append(step.name)
                tries |= tag
            else:
                held.append(step.name)
    return due, held, tries


def _work(instance: dg.DagsterInstance, step: Step, placement: Placement, manifest: Manifest) -> str | None:
    """A hash of what there is to do, which stays the same for as long as trying changes nothing."""
    key, feeder, asset = placement.key(step.name), placement.feeder(step), manifest.asset(step.name)
    made, fed = _latest(instance, key), _latest(instance, feeder) if feeder else None
    tags = (made and made.asset_materialization and made.asset_materialization.tags) or {}
    provenance = dg.DataProvenance.from_tags(tags)
    read = provenance.input_storage_ids.get(feeder) if provenance and feeder else None

    if not fed or fed.storage_id == read:
        state = own_state(step, manifest)
        # A command may have done the work, and this history not know of it.
        recorded = asset and tags.get(DATA_VERSION_TAG) == asset.version
        if state.files_gone or (state.kind == "fresh" and recorded):
            return None
    # An asset with downloads to retry is materialized by each try, though it may get no further.
    since = asset.version if asset and asset.waiting else made and made.storage_id
    inputs = step.origin(manifest, files_now(step)).model_dump()
    return hash_values(key.path, inputs, fed and fed.storage_id, since)


def _latest(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.EventLogRecord | None:
    return next(iter(instance.fetch_materializations(key, limit=1).records), None)
