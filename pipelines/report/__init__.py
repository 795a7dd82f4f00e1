"""`reelfuse report`: experiments as one HTML page, or their tables as Markdown or LaTeX."""

from collections.abc import Sequence
from pathlib import Path

from pipelines.project import Project
from pipelines.report.findings import Findings
from pipelines.report.writing import STAMP, WRITERS
from pipelines.steps import steps_of
from pipelines.steps.freshness import is_current
from store import ReelfuseError, Store
from store.atomic import replacing
from store.errors import Stale, choices


def write_report(project: Project, names: Sequence[str], form: str, output: Path | None) -> Path:
    store, steps = Store(project.root), steps_of(project)
    manifest = store.manifest
    if not (names := names or [name for name in project.experiments if name in manifest.experiments]):
        raise ReelfuseError("No experiment has been run yet. `reelfuse run` runs those of the project file.")
    for name in names:
        if name not in project.experiments:
            raise ReelfuseError(f"There is no experiment '{name}'. {choices(name, project.experiments)}")
        if not is_current(steps, name, manifest):
            raise Stale(name)
    suffix, write = WRITERS[form]
    path = output or project.folder / f"report{suffix}"
    if output is None and path.exists() and STAMP.encode() not in path.read_bytes()[:200]:
        raise ReelfuseError(f"{path} exists, and is not a report. To replace it, name it: --output {path}")
    with replacing(path) as draft:
        draft.write_text(write([Findings(project, store, name) for name in names]), encoding="utf-8")
    return path
