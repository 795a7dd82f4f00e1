"""The project file, `reelfuse.toml`, read and checked."""

import keyword
import re
import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fusion import MODELS, Single
from fusion.estimator import Estimator
from fusion.tasks import Kind
from pipelines.encoders import ENCODERS, Encoder
from pipelines.sources import SOURCES, Source
from pipelines.sources.source import Names
from store import ReelfuseError
from store.errors import choices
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

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class _Document(_Strict):
    allow_private_urls: bool = False
    datasets: dict[str, dict[str, Any]] = Field(min_length=1)
    datasheets: dict[str, dict[str, Any]] = {}
    embeddings: dict[str, dict[str, Any]] = {}
    experiments: dict[str, dict[str, Any]] = {}


class _OfDataset(_Strict):
    dataset: str


class _Input(_Strict):
    dataset: str | None = None
    column: Names = []
    source: str | None = Field(None, alias="from")


class _Study(_Strict):
    inputs: Names = Field(min_length=1)
    target: str
    models: Names = ["gmu", "concat"]
    task: Kind | None = None
    seed: int = 0
    options: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True)
class EmbeddingSettings:
    dataset: str
    columns: list[str]
    encoder: Encoder
    source: str | None = None
    """The embedding that it is made from, in place of columns."""


@dataclass(frozen=True)
class ExperimentSettings:
    dataset: str
    inputs: list[str]
    target: str
    candidates: list[tuple[Estimator, list[str]]]
    """Each untrained model, with the inputs that it gets."""


@dataclass(frozen=True)
class Project:
    folder: Path
    allow_private_urls: bool
    datasets: dict[str, Source]
    """Each comes after those that it reads."""
    datasheets: dict[str, str]
    """Each one's dataset."""
    embeddings: dict[str, EmbeddingSettings]
    """Likewise."""
    experiments: dict[str, ExperimentSettings]

    @property
    def root(self) -> Path:
        """The store's folder."""
        return self.folder / FOLDER

    @property
    def dagster_home(self) -> Path:
        """In the store, so that deleting one cannot leave the other behind."""
        return self.root / ".dagster"

    @property
    def names(self) -> list[str]:
        return [*self.datasets, *self.datasheets, *self.embeddings, *self.experiments]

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
        document = _validated(_Document, tomllib.loads(path.read_text(encoding="utf-8-sig")), "the top level")
        _check_names([*document.datasets, *document.datasheets, *document.embeddings, *document.experiments])
        datasets = _datasets(document.datasets)
        datasheets = {name: _datasheet(name, table, datasets) for name, table in document.datasheets.items()}
        embeddings = _embeddings(document.embeddings, datasets)
        experiments = {
            name: _experiment(name, table, embeddings) for name, table in document.experiments.items()
        }
    except (ReelfuseError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ReelfuseError(f"{FILE}: {error}") from error
    return Project(path.parent, document.allow_private_urls, datasets, datasheets, embeddings, experiments)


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
        source = _lookup(SOURCES, table.pop("source", "table"), where, "source")
        datasets[name] = _validated(source, table, where, also=["source"])
        for upstream in datasets[name].upstream:
            _lookup(tables, upstream, where, "dataset")
    return {name: datasets[name] for name in _in_order({n: one.upstream for n, one in datasets.items()})}


def _in_order(upstream: dict[str, list[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(upstream).static_order())
    except CycleError as error:
        raise ReelfuseError(f"These assets read each other: {' → '.join(error.args[1])}.") from error


def _datasheet(name: str, table: dict[str, Any], datasets: dict[str, Source]) -> str:
    dataset = _validated(_OfDataset, table, f"[datasheets.{name}]").dataset
    _lookup(datasets, dataset, f"[datasheets.{name}]", "dataset")
    return dataset


def _embeddings(
    tables: dict[str, dict[str, Any]], datasets: dict[str, Source]
) -> dict[str, EmbeddingSettings]:
    sources = {name: [table["from"]] if "from" in table else [] for name, table in tables.items()}
    for name, source in sources.items():
        for one in source:
            _lookup(tables, one, f"[embeddings.{name}]", "embedding")
    embeddings: dict[str, EmbeddingSettings] = {}
    for name in _in_order(sources):
        embeddings[name] = _embedding(f"[embeddings.{name}]", tables[name], datasets, embeddings)
    return embeddings


def _embedding(
    where: str, table: dict[str, Any], datasets: dict[str, Source], earlier: dict[str, EmbeddingSettings]
) -> EmbeddingSettings:
    if "encoder" not in table:
        raise ReelfuseError(f"{where} needs `encoder`. {choices('', ENCODERS)}")
    kind, own = _lookup(ENCODERS, table.pop("encoder"), where, "encoder"), ["dataset", "column", "from"]
    given = _validated(_Input, {key: table.pop(key) for key in own if key in table}, where)
    encoder = _validated(kind, table, where, also=[*own, "encoder"])
    for reference in encoder.reads:
        _lookup(datasets, reference.partition(".")[0], where, "dataset")
    if encoder.takes == "vectors":
        if not given.source or given.dataset or given.column:
            raise ReelfuseError(f"{where} needs `from`, an embedding, in place of `dataset` and `column`.")
        return EmbeddingSettings(earlier[given.source].dataset, [], encoder, given.source)
    columns = list(dict.fromkeys(map(str.strip, given.column))) or (["id"] if encoder.takes == "keys" else [])
    if given.source:
        raise ReelfuseError(f"{where}: encoder `{encoder.name}` takes `dataset` and `column`, not `from`.")
    if not given.dataset or not columns:
        raise ReelfuseError(f"{where} needs `{'column' if given.dataset else 'dataset'}`.")
    if len(columns) > 1 and encoder.takes in ("files", "keys"):
        raise ReelfuseError(f"{where}: encoder `{encoder.name}` takes one column. Make an embedding of each.")
    _lookup(datasets, given.dataset, where, "dataset")
    return EmbeddingSettings(given.dataset, columns, encoder)


def _columns_behind(name: str, embeddings: dict[str, EmbeddingSettings]) -> list[str]:
    settings = embeddings[name]
    return _columns_behind(settings.source, embeddings) if settings.source else settings.columns


def _experiment(
    name: str, table: dict[str, Any], embeddings: dict[str, EmbeddingSettings]
) -> ExperimentSettings:
    where = f"[experiments.{name}]"
    study = _validated(_Study, table, where)
    inputs = list(dict.fromkeys(study.inputs))
    datasets = sorted({_lookup(embeddings, one, where, "embedding").dataset for one in inputs})
    if len(datasets) > 1:
        raise ReelfuseError(
            f"{where} mixes embeddings of {' and '.join(datasets)}. Join those with source `sql`."
        )
    target = study.target.strip()
    for one in inputs:
        if target.lower() in map(str.lower, _columns_behind(one, embeddings)):
            raise ReelfuseError(f"{where}: its input '{one}' is made from its target, '{target}'.")

    models = {one: _lookup(MODELS, one, where, "model") for one in [*study.models, Single.name]}
    for one in study.options:
        _lookup(models, one, f"[experiments.{name}.options]", "model")
    candidates = []
    for one, kind in models.items():
        options = {"seed": study.seed, "task": study.task, **study.options.get(one, {})}
        model = _validated(kind, options, f"[experiments.{name}.options.{one}]")
        candidates += [
            (model, some) for some in ([[each] for each in inputs] if kind is Single else [inputs])
        ]
    return ExperimentSettings(datasets[0], inputs, target, candidates)


def _lookup(known: Mapping[str, T], name: object, where: str, kind: str) -> T:
    if not isinstance(name, str) or name not in known:
        raise ReelfuseError(f"{where}: there is no {kind} '{name}'. {choices(str(name), known)}")
    return known[name]


def _validated(model: type[M], table: dict[str, Any], where: str, also: list[str] | None = None) -> M:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the spelling is the news.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        key = ".".join(map(str, problem["loc"]))
        valid = [*(also or []), *model.model_fields]
        messages = {
            "extra_forbidden": f"{where} has no setting '{key}'. {choices(key, valid)}",
            "missing": f"{where} needs `{key}`.",
        }
        other = f"{where}{f', `{key}`' if key else ''}: {problem['msg'].removeprefix('Value error, ')}."
        raise ReelfuseError(messages.get(problem["type"], other)) from error
