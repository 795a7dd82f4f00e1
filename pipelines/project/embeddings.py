"""The project file's embeddings."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from pipelines.encoders import ENCODERS, Encoder
from pipelines.encoders.aggregates import Sum
from pipelines.project.checking import Strict, in_order, lookup, validated
from pipelines.sources import Source
from pipelines.sources.source import Names
from store import ReelfuseError
from store.errors import choices


class _Input(Strict):
    dataset: str | None = None
    column: Names = []
    source: str | None = Field(None, alias="from")


@dataclass(frozen=True)
class EmbeddingSettings:
    dataset: str
    columns: list[str]
    encoder: Encoder
    source: str | None = None
    """The embedding that it is made from, in place of columns."""
    reads: tuple[str, ...] = ()
    """The embeddings and each `dataset.column` that it reads besides."""


def read(tables: dict[str, dict[str, Any]], datasets: dict[str, Source]) -> dict[str, EmbeddingSettings]:
    sources = {name: [table["from"]] if "from" in table else [] for name, table in tables.items()}
    for name, source in sources.items():
        for one in source:
            lookup(tables, one, f"[embeddings.{name}]", "embedding")
    embeddings: dict[str, EmbeddingSettings] = {}
    for name in in_order(sources):
        embeddings[name] = _embedding(f"[embeddings.{name}]", tables[name], datasets, embeddings)
    return embeddings


def _embedding(
    where: str, table: dict[str, Any], datasets: dict[str, Source], earlier: dict[str, EmbeddingSettings]
) -> EmbeddingSettings:
    if "from" in table and "over" in table:
        table.setdefault("encoder", Sum.name)
    if "encoder" not in table:
        raise ReelfuseError(f"{where} needs `encoder`. {choices('', ENCODERS)}")
    kind, own = lookup(ENCODERS, table.pop("encoder"), where, "encoder"), ["dataset", "column"]
    own += [] if issubclass(kind, Sum) else ["from"]
    given = validated(_Input, {key: table.pop(key) for key in own if key in table}, where)
    encoder = validated(kind, table, where, also=[*own, "encoder"])
    reads = list(encoder.reads)
    if isinstance(encoder, Sum):
        reads.append(f"{earlier[encoder.source].dataset}.{encoder.key}")
    for reference in (reference for reference in reads if "." in reference):
        lookup(datasets, reference.partition(".")[0], where, "dataset")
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
    lookup(datasets, given.dataset, where, "dataset")
    return EmbeddingSettings(given.dataset, columns, encoder, reads=tuple(reads))
