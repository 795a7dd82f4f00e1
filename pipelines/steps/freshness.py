"""Whether a step's asset is up to date, by the manifest and its files, and bringing it up to date."""

import logging
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import duckdb

from pipelines.steps.step import GONE, Outcome, Step
from store import ReelfuseError, catalog
from store.errors import choices, explained
from store.manifest import Manifest
from store.writer import Writer, writing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class State:
    kind: Literal["fresh", "new", "stale", "failed"]
    why: str = ""
    files_gone: bool = False
    """Nothing else has changed, so what is stored is still the best that there is."""
    superseded: bool = False
    """What is stored no longer follows from the project and its files."""


def own_state(step: Step, manifest: Manifest) -> State:
    """The state of an asset if everything upstream of it is fresh."""
    asset = manifest.asset(step.name)
    if asset is None:
        return State("new", "a run has begun it" if step.name in manifest.started else "never built")
    if asset.origin.recipe != step.recipe:
        return State("stale", "its settings or its code changed", superseded=True)
    if changed := [name for name in step.reads if asset.origin.reads.get(name) != manifest.version_of(name)]:
        return State("stale", f"{', '.join(changed)} changed", superseded=True)
    files = step.files(manifest)
    if changed := [
        name for name in files | asset.origin.files if files.get(name) != asset.origin.files.get(name)
    ]:
        gone = all(files.get(name) == GONE for name in changed)
        why = f"{', '.join(changed)} {'cannot be found' if gone else 'changed'}"
        return State("stale", why, files_gone=gone, superseded=not gone)
    if step.name in manifest.superseded:
        return State("stale", "a run has begun to replace it")
    return State("stale", asset.waiting) if asset.waiting else State("fresh")


def superseded(steps: Mapping[str, Step], names: Collection[str], manifest: Manifest) -> list[str]:
    """Those of these assets, and of all upstream of them, whose settings or files have changed."""
    return [name for name in _with_upstream(steps, names) if own_state(steps[name], manifest).superseded]


def note_superseded(steps: Mapping[str, Step], experiments: Collection[str], writer: Writer) -> None:
    """Before a run, so that it hides these experiments' stale scores even if it never gets to them."""
    manifest, behind = writer.manifest, _with_upstream(steps, experiments)
    now = {*superseded(steps, experiments, manifest), *(set(manifest.superseded) - behind)}
    if now != set(manifest.superseded):
        manifest.superseded = sorted(now)
        writer.commit()


def is_current(steps: Mapping[str, Step], name: str, manifest: Manifest) -> bool:
    return not manifest.outdated(name) and not superseded(steps, [name], manifest)


def _with_upstream(steps: Mapping[str, Step], names: Iterable[str]) -> set[str]:
    return {one for name in names for one in (name, *_with_upstream(steps, steps[name].upstream))}


def states(steps: Mapping[str, Step], manifest: Manifest) -> dict[str, State]:
    found: dict[str, State] = {}
    for name, step in steps.items():
        state = own_state(step, manifest)
        waiting = [one for one in step.upstream if found[one].kind != "fresh"]
        if state.kind != "fresh" and name in manifest.errors:
            state = State("failed", manifest.errors[name])
        elif state.kind == "fresh" and waiting:
            state = State("stale", f"it waits for {', '.join(waiting)}")
        found[name] = state
    return found


def needed_for(steps: Mapping[str, Step], names: Collection[str], manifest: Manifest) -> list[str]:
    """These assets and all upstream of them, except any that has merely lost its raw files."""
    needed = set(names)
    for name in needed - steps.keys():
        raise ReelfuseError(f"There is no asset '{name}'. {choices(name, steps)}")
    for name, step in reversed(list(steps.items())):
        if name in needed:
            needed.update(step.upstream)
            if name not in names and (state := own_state(step, manifest)).files_gone:
                log.warning(f"{name}: {state.why}, so what is stored is used as it is")
                needed.remove(name)
    return [name for name in steps if name in needed]


def bring_up_to_date(step: Step, refresh: bool = False) -> Outcome:
    started = time.monotonic()
    with writing(step.project.root, step.project.bucket) as writer:
        writer.retain(step.project.names)
        for name in filter(writer.manifest.outdated, step.upstream):
            raise ReelfuseError(f"It reads '{name}', which is not up to date. Materialize that first.")
        state = own_state(step, writer.manifest)
        if state.superseded:
            writer.supersede(step.name)
        elif state.kind == "fresh" and not (refresh and step.fetches):
            if writer.manifest.errors.pop(step.name, None):
                writer.checkpoint()
            catalog.refresh(writer.root)
            outcome = step.unchanged(writer.manifest)
            log.info(f"{step.name}: {outcome.summary}")
            return outcome
        try:
            outcome = _build(step, writer, refresh)
        except Exception as error:
            writer.manifest.errors[step.name] = str(error)
            writer.checkpoint()
            raise
        writer.publish(step.name, outcome.asset)
    log.info(f"{step.name}: {outcome.summary} in {time.monotonic() - started:.1f} s")
    if outcome.asset.waiting:
        log.warning(f"{step.name}: {outcome.asset.waiting}")
    return outcome


def _build(step: Step, writer: Writer, refresh: bool) -> Outcome:
    try:
        return step.build(writer, refresh)
    except duckdb.Error as error:
        raise ReelfuseError(explained(error)) from error
