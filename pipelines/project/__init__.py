"""The project file, `reelfuse.toml`, read and checked."""

import keyword
import re
import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from pipelines.project import embeddings, experiments
from pipelines.project.checking import Strict, in_order, lookup, validated
from pipelines.project.embeddings import EmbeddingSettings
from pipelines.project.experiments import ExperimentSettings
from pipelines.sources import SOURCES, Source
from store import ReelfuseError
from store.reader import FOLDER
from store.views import SHARED_VIEWS

FILE = "reelfuse.toml"
FILES_SUFFIX = "_files"
"""Ends the name of the observed source that stands for an asset's files."""

# Dagster passes an upstream asset as a Python parameter, and refuses these as its name.
_DAGSTER = (
    "arg_dict bool conf config context dict float input input_arg_dict int meta output output_arg_dict "
    "str type"
)
RESERVED = {*SHARED_VIEWS, *_DAGSTER.split(), *filter(str.islower, keyword.kwlist)}


class Document(Strict):
    allow_private_urls: bool = False
    store: str | None = Field(None, pattern=r"^s3://[^/]+")
    """As s3://bucket/prefix. `data/` is then this machine's copy of the store there."""
    engine: Literal["local", "ray"] = "local"
    address: str = "auto"
    """Of the Ray cluster. "auto" is $RAY_ADDRESS, or the one that runs on this machine."""
    datasets: dict[str, dict[str, Any]] = Field(min_length=1)
    datasheets: dict[str, dict[str, Any]] = {}
    embeddings: dict[str, dict[str, Any]] = {}
    experiments: dict[str, dict[str, Any]] = {}


class OfDataset(Strict):
    dataset: str


@dataclass(frozen=True)
class Project:
    folder: Path
    allow_private_urls: bool
    datasets: dict[str, Source]
    """Each comes after those that it reads."""
    datasheets: dict[str, str]
    """Each one's dataset."""
    embeddings: dict[str, EmbeddingSettings]
    experiments: dict[str, ExperimentSettings]
    order: list[str]
    """The embeddings and the experiments, each after those that it reads."""
    bucket: str | None
    ray: str | None
    """The cluster's address, if that is the engine."""

    @property
    def root(self) -> Path:
        """The store's folder."""
        return self.folder / FOLDER

    @property
    def dagster_home(self) -> Path:
        """In the store, so that deleting one cannot leave the other behind."""
        return self.root / ".dagster"

    @property
    def run_lock(self) -> Path:
        """Held for the whole of a command that writes. The store's own lock is held for one step."""
        return self.root / ".cache" / "run.lock"

    @property
    def names(self) -> list[str]:
        return [*self.datasets, *self.datasheets, *self.order]

    def behind(self, name: str) -> list[str]:
        """An embedding or an experiment, and all of those that it is made from."""
        if name in self.experiments:
            sources = self.experiments[name].study.inputs
        else:
            settings = self.embeddings[name]
            sources = [*filter(None, [settings.source]), *getattr(settings.encoder, "joins", [])]
        return list(dict.fromkeys([name, *(one for source in sources for one in self.behind(source))]))

    def media_folders(self, dataset: str) -> list[Path]:
        source = self.datasets[dataset]
        inherited = [folder for name in source.upstream for folder in self.media_folders(name)]
        return list(dict.fromkeys(source.media_folders(self.folder) + inherited))


def load(folder: Path) -> Project:
    path = folder.resolve() / FILE
    if not path.is_file():
        raise ReelfuseError(
            f"There is no {FILE} in {path.parent}. Run `reelfuse init TABLE` or `reelfuse demo`."
        )
    try:
        document = validated(Document, tomllib.loads(path.read_text(encoding="utf-8-sig")), "the top level")
        _check_names([*document.datasets, *document.datasheets, *document.embeddings, *document.experiments])
        if "address" in document.model_fields_set and document.engine != "ray":
            raise ReelfuseError('`address` needs engine = "ray". Add that, or remove it.')
        datasets = _datasets(document.datasets)
        datasheets = {name: _datasheet(name, table, datasets) for name, table in document.datasheets.items()}
        order, embedded, studies = _made(document, datasets)
    except (ReelfuseError, tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ReelfuseError(f"{FILE}: {error}") from error
    return Project(
        path.parent,
        document.allow_private_urls,
        datasets,
        datasheets,
        embedded,
        studies,
        order,
        document.store,
        document.address if document.engine == "ray" else None,
    )


def _check_names(names: list[str]) -> None:
    for name, uses in Counter([*names, *RESERVED, *(name + FILES_SUFFIX for name in names)]).items():
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise ReelfuseError(f"'{name}' cannot name an asset. Use a-z, then a-z, 0-9 and _.")
        if uses > 1:
            raise ReelfuseError(f"The name '{name}' is taken by another asset, or reserved. Choose another.")


def _datasets(tables: dict[str, dict[str, Any]]) -> dict[str, Source]:
    datasets = {}
    for name, table in tables.items():
        where = f"[datasets.{name}]"
        source = lookup(SOURCES, table.pop("source", "table"), where, "source")
        datasets[name] = validated(source, table, where, also=["source"])
        for upstream in datasets[name].upstream:
            lookup(tables, upstream, where, "dataset")
    return {name: datasets[name] for name in in_order({n: one.upstream for n, one in datasets.items()})}


def _made(
    document: Document, datasets: dict[str, Source]
) -> tuple[list[str], dict[str, EmbeddingSettings], dict[str, ExperimentSettings]]:
    """An experiment reads embeddings, and an embedding may be made from an experiment."""
    upstream = {name: embeddings.upstream(table) for name, table in document.embeddings.items()}
    for name, sources in upstream.items():
        for one in sources:
            lookup(document.embeddings | document.experiments, one, f"[embeddings.{name}]", "embedding")
    upstream |= {
        name: experiments.upstream(name, table, document.embeddings)
        for name, table in document.experiments.items()
    }
    embedded: dict[str, EmbeddingSettings] = {}
    studies: dict[str, ExperimentSettings] = {}
    dataset_of: dict[str, str] = {}
    columns_behind: dict[str, set[str]] = {}
    for name in (order := in_order(upstream)):
        behind = {column for one in upstream[name] for column in columns_behind[one]}
        if name in document.embeddings:
            embedded[name] = embeddings.read(name, document.embeddings[name], datasets, dataset_of, studies)
            dataset_of[name] = embedded[name].dataset
            behind = set(map(str.lower, embedded[name].columns)) or behind
        else:
            studies[name] = experiments.read(
                name, document.experiments[name], datasets, dataset_of, columns_behind
            )
            dataset_of[name] = studies[name].study.dataset
        columns_behind[name] = behind
    return order, embedded, studies


def _datasheet(name: str, table: dict[str, Any], datasets: dict[str, Source]) -> str:
    dataset = validated(OfDataset, table, f"[datasheets.{name}]").dataset
    lookup(datasets, dataset, f"[datasheets.{name}]", "dataset")
    return dataset
