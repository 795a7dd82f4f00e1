"""The project file's JSON Schema, from the same classes that check it."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fusion import MODELS
from pipelines.encoders import ENCODERS
from pipelines.project import Document, OfDataset, embeddings, experiments
from pipelines.sources import SOURCES
from store.atomic import replacing

FILE = "reelfuse.schema.json"
DIRECTIVE = f"#:schema ./{FILE}\n"
"""The first line by which Taplo and Tombi, and so most editors, find it."""
Schema = dict[str, Any]


def write(folder: Path) -> Path:
    with replacing(folder / FILE) as draft:
        draft.write_text(json.dumps(schema(), indent=1), encoding="utf-8")
    return folder / FILE


def schema() -> Schema:
    """In draft 4's words, which every editor knows."""
    datasets = [_variant("source", name, [kind], optional=name == "table") for name, kind in SOURCES.items()]
    encoders = [
        _variant("encoder", name, [embeddings.Input, kind], optional=name in ("sum", "fused"))
        for name, kind in ENCODERS.items()
    ]
    options: Schema = {}
    for model in MODELS.values():
        for name, one in _table([model])["properties"].items():
            options.setdefault(name, {key: value for key, value in one.items() if key != "default"})
    experiment, variant = _table([experiments.Experiment]), _table([experiments.Variant])["properties"]
    experiment["properties"] |= {"defaults": _closed(options), "options": _named(_closed(options | variant))}
    sections = {"datasets": {"anyOf": datasets}, "datasheets": _table([OfDataset])}
    sections |= {"embeddings": {"anyOf": encoders}, "experiments": experiment}
    document = _table([Document])
    document["properties"] |= {name: _named(one) for name, one in sections.items()}
    return {"$schema": "http://json-schema.org/draft-04/schema#", "title": "reelfuse.toml", **document}


def _variant(key: str, name: str, kinds: list[type[BaseModel]], optional: bool) -> Schema:
    table = _table(kinds)
    table["properties"][key] = {"enum": [name]}
    return table | ({} if optional else {"required": [key, *table.get("required", [])]})


def _table(kinds: Iterable[type[BaseModel]]) -> Schema:
    properties, required = {}, []
    for kind in kinds:
        found = kind.model_json_schema()
        required += found.get("required", [])
        for name, one in found["properties"].items():
            notes = [note for parent in kind.__mro__ if (note := _notes(parent).get(name))]
            properties[name] = _plain(one, found.get("$defs", {})) | (
                {"description": notes[0]} if notes else {}
            )
    return _closed(properties) | ({"required": required} if required else {})


def _closed(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _named(table: Schema) -> Schema:
    return {"type": "object", "additionalProperties": table}


def _plain(given: Any, definitions: Schema) -> Any:
    """Without references, and with the words of later drafts put into draft 4's."""
    if isinstance(given, list):
        return [_plain(one, definitions) for one in given]
    if not isinstance(given, dict):
        return given
    found = definitions[given["$ref"].rpartition("/")[2]] if "$ref" in given else given
    found = {key: _plain(value, definitions) for key, value in found.items() if key != "title"}
    if "const" in found:
        found["enum"] = [found.pop("const")]
    if "prefixItems" in found:
        found["items"] = found.pop("prefixItems")
    for end in ("Minimum", "Maximum"):
        if f"exclusive{end}" in found:
            found |= {end.lower(): found[f"exclusive{end}"], f"exclusive{end}": True}
    return found


@cache
def _notes(kind: type) -> dict[str, str]:
    """The docstring under each field. pydantic would read them at every import."""
    if not issubclass(kind, BaseModel) or kind is BaseModel:
        return {}
    [parsed] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    return {
        ast.unparse(field.target): ast.literal_eval(note.value)
        for field, note in pairwise(getattr(parsed, "body", []))
        if isinstance(field, ast.AnnAssign) and isinstance(note, ast.Expr)
    }
