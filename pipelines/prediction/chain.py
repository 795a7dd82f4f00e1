"""The encoders behind some embeddings, frozen as the store used them, so that they can take new rows."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, StringConstraints, ValidationError

from pipelines.encoders import ENCODERS, Encoder
from pipelines.encoders.tfhub import TensorFlowHub
from pipelines.media.files import local_path
from pipelines.project import Project
from pipelines.project.checking import lookup, validated
from pipelines.sources.columns import SEPARATORS, find
from pipelines.steps import steps_of
from store import ReelfuseError, Store
from store.manifest import FORMAT, Manifest
from store.quoting import identifier

FILE = "encoders.json"
SqlType = Annotated[str, StringConstraints(pattern=r"^[A-Z_ ]+(\(\d+, ?\d+\))?(\[\])?$")]


class Link(BaseModel):
    """One embedding."""

    name: Annotated[str, StringConstraints(pattern=r"^\w+$")]
    encoder: str
    settings: dict[str, Any]
    columns: dict[str, SqlType] = {}
    separators: dict[str, str] = {}
    """For each list column, those that are in none of its labels. "Doe, Jane" rules out the comma."""
    sources: list[str] = []
    """The links that it is made from, in place of columns."""
    identities: list[dict[str, Any]] = []
    """Of each of its stages, as the store recorded them."""

    @property
    def built(self) -> Encoder:
        return validated(lookup(ENCODERS, self.encoder, FILE, "encoder"), self.settings, FILE)

    @property
    def is_lookup(self) -> bool:
        """A graph or an imported file cannot encode a new row. It can only look a known one up."""
        return self.built.takes == "keys" or any(one.get("transductive") for one in self.identities)


class Record(BaseModel):
    id: str
    """What the dataset's table calls its id."""
    links: list[Link]
    """Each comes after its sources."""
    manifest: Manifest
    """The pinned revisions, the fitted states, and the vectors that need not be made again."""


@dataclass(frozen=True)
class Chain:
    record: Record
    folder: Path
    """Where the settings' paths start."""
    root: Path
    """Where the manifest's files are."""
    allow_private_urls: bool = False

    @classmethod
    def of(cls, project: Project, store: Store, names: Iterable[str]) -> Self:
        manifest, links = store.manifest, dict[str, Link]()

        def add(name: str) -> None:
            if name not in links:
                link = _link(project, store, manifest, name)
                for source in link.sources:
                    add(source)
                links[name] = link

        for name in names:
            add(name)
        keys = {key for name in links for key in manifest.embeddings[name].keys}
        vectors = {key: manifest.vectors[key] for key in sorted(keys)}
        states = {key: one.encoder["state"] for key, one in vectors.items() if "state" in one.encoder}
        dataset = project.datasets[manifest.embeddings[next(iter(links))].dataset]
        known = Manifest(vectors=vectors, states=states, pins=manifest.pins)
        record = Record(id=dataset.id_column, links=list(links.values()), manifest=known)
        return cls(record, project.folder, store.root, project.allow_private_urls)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            record = Record.model_validate_json((folder / FILE).read_bytes())
        except ValidationError as error:
            raise ReelfuseError(f"{folder / FILE} is damaged. Export the model again.") from error
        if record.manifest.reelfuse_format > FORMAT:
            raise ReelfuseError(f"{folder} was written by a newer reelfuse. Upgrade reelfuse to open it.")
        for file in (file for file in record.manifest.files() if not (folder / file).exists()):
            raise ReelfuseError(f"{folder} lacks {file}. Copy the whole folder.")
        _refuse_programs(record)
        for path in (path for link in record.links if not link.is_lookup for path in link.built.paths):
            if not local_path(folder.resolve(), path).resolve().is_relative_to(folder.resolve()):
                raise ReelfuseError(f"{folder / FILE} names {path}, which is outside its folder.")
        return cls(record, folder.resolve(), folder.resolve())

    def save(self, folder: Path) -> None:
        """With the user's own model files, and with no row's vector but those that only a lookup can give."""
        _refuse_programs(record := self.record.model_copy(deep=True))
        needed = [one for link in record.links if link.is_lookup for one in link.identities]
        for vectors in record.manifest.vectors.values():
            vectors.parts = vectors.parts if vectors.encoder in needed else []
        for file in record.manifest.files():
            _copy(self.root / file, folder / file)
        for link in (link for link in record.links if not link.is_lookup):
            for path in link.built.paths:
                if (original := local_path(self.folder, path)).exists():
                    _copy(original, folder / (copy := f"files/{link.name}/{original.name}"))
                    link.settings |= {key: copy for key in link.built.locations if link.settings[key] == path}
        (folder / FILE).write_text(record.model_dump_json(indent=1), encoding="utf-8")


def require_settings(project: Project, manifest: Manifest, name: str) -> None:
    """What is stored under a name must be what the project file says. Its raw files may have moved on."""
    step, stored = steps_of(project).get(name), manifest.asset(name)
    if not step or not stored or stored.origin.recipe != step.recipe:
        raise ReelfuseError(f"The settings of '{name}' have changed. Run `reelfuse run`, or put them back.")


def _link(project: Project, store: Store, manifest: Manifest, name: str) -> Link:
    require_settings(project, manifest, name)
    stored, settings = manifest.embedding(name), project.embeddings[name]
    identities = [manifest.vectors[index.fingerprint].encoder for index in reversed(stored.indexes)]
    rows = store.sql(f"FROM {identifier(stored.dataset)}")
    kinds = dict(zip(rows.columns, map(str, rows.types), strict=True))
    columns = {one: kinds[one] for one in (find(column, kinds, "column") for column in settings.columns)}
    separators = {
        column: "".join(
            one
            for one in SEPARATORS
            if not rows.filter(f"contains(array_to_string({identifier(column)}, ' '), '{one}')")
            .limit(1)
            .fetchall()
        )
        for column, kind in columns.items()
        if kind.endswith("]")
    }
    return Link(
        name=name,
        encoder=settings.encoder.name,
        settings=settings.encoder.model_dump(mode="json", by_alias=True),
        columns=columns,
        separators=separators,
        sources=identities[0].get("joins") or [*filter(None, [settings.source])],
        identities=identities,
    )


def _refuse_programs(record: Record) -> None:
    for link in (link for link in record.links if link.encoder == TensorFlowHub.name):
        raise ReelfuseError(f"'{link.name}' is made by a SavedModel, and an exported model holds no program.")


def _copy(original: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if original.is_dir():
        shutil.copytree(original, copy, ignore=shutil.ignore_patterns(".*"))
    else:
        shutil.copyfile(original, copy)
