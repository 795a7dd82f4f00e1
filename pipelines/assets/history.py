"""Running a project's assets in this process, in the same Dagster history that its UI shows."""

import glob
import logging
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import dagster as dg
from platformdirs import user_cache_path

from pipelines.assets import definitions_of
from pipelines.assets.schedule import UNFINISHED
from pipelines.assets.tables import REFRESH_TAG
from pipelines.markdown import unescaped
from pipelines.project import Project
from store import ReelfuseError
from store.atomic import replacing
from store.hashing import hash_values
from store.writer import taking_turns

log = logging.getLogger(__name__)

CLI_TAG = {"reelfuse/from": "cli"}
INTERRUPTED = "The run was interrupted. Its checkpoints are kept."
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def home(project: Project) -> Path:
    """The project's DAGSTER_HOME. Its settings are always ours, since they can name code to run."""
    folder = project.dagster_home
    with replacing(folder / "dagster.yaml") as draft:
        draft.write_bytes((files("pipelines") / "dagster.yaml").read_bytes())
    if glob.escape(str(folder)) == str(folder):
        return folder
    # Dagster takes this path for a pattern. With `[` in it, it finds no settings, and turns telemetry on.
    link = user_cache_path("reelfuse", ensure_exists=True) / f"home-{hash_values(str(folder))}"
    with suppress(FileExistsError):
        link.symlink_to(folder, target_is_directory=True)
    return link


def close_killed_runs(instance: dg.DagsterInstance, tags: dict[str, str]) -> None:
    for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED, tags=tags)):
        instance.report_run_failed(run, "The process was killed. Its checkpoints are kept.")


def materialize(project: Project, names: Sequence[str], refresh: bool = False) -> None:
    """Materialize exactly these assets. One that fails stops only those downstream of it."""
    folder = home(project)
    with taking_turns(project.run_lock), dg.DagsterInstance.from_config(str(folder)) as instance:
        # Only one command runs at a time, so any other that has not ended was killed.
        close_killed_runs(instance, CLI_TAG)
        job = definitions_of(project).resolve_implicit_global_asset_job_def()
        result = job.execute_in_process(
            QUIET,
            instance=instance,
            raise_on_error=False,
            asset_selection=[dg.AssetKey(name) for name in names],
            tags=CLI_TAG | ({REFRESH_TAG: "true"} if refresh else {}),
        )

    problems = [_explained(event) for event in result.get_step_failure_events()]
    for check in result.get_asset_check_evaluations():
        found = unescaped(check.description or "")
        message = f"{check.asset_key.to_user_string()}: check {check.check_name} failed: {found}"
        if not check.passed and check.severity == dg.AssetCheckSeverity.ERROR:
            problems.append(message)
        elif not check.passed:
            log.warning(message)
    if not result.success and not problems:
        errors = [event.job_failure_data.error for event in result.all_events if event.is_job_failure]
        problems = [error.to_string() for error in errors if error] or [INTERRUPTED]
    if problems:
        raise ReelfuseError("\n".join(problems))


def _explained(event: dg.DagsterEvent) -> str:
    """A user's mistake is its message. Anything else is our bug, and keeps its traceback."""
    failure = event.step_failure_data
    if failure.user_failure_data and failure.user_failure_data.description:
        return failure.user_failure_data.description
    if failure.error and failure.error.cls_name in ("DagsterExecutionInterruptedError", "KeyboardInterrupt"):
        return INTERRUPTED
    return failure.error.to_string() if failure.error else f"{event.step_key} failed."
