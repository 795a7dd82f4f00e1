"""Checking the project file's tables, with messages that say where and what would do."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from store import ReelfuseError
from store.errors import choices

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def in_order(upstream: dict[str, list[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(upstream).static_order())
    except CycleError as error:
        raise ReelfuseError(f"These assets read each other: {' → '.join(error.args[1])}.") from error


def lookup(known: Mapping[str, T], name: object, where: str, kind: str) -> T:
    if not isinstance(name, str) or name not in known:
        raise ReelfuseError(f"{where}: there is no {kind} '{name}'. {choices(str(name), known)}")
    return known[name]


def validated(model: type[M], table: dict[str, Any], where: str, also: list[str] | None = None) -> M:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the news.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        key = ".".join(map(str, problem["loc"]))
        valid = [*(also or []), *(field.alias or name for name, field in model.model_fields.items())]
        messages = {
            "extra_forbidden": f"{where} has no setting '{key}'. {choices(key, valid)}",
            "missing": f"{where} needs `{key}`.",
        }
        other = f"{where}{f', `{key}`' if key else ''}: {problem['msg'].removeprefix('Value error, ')}."
        raise ReelfuseError(messages.get(problem["type"], other)) from error
