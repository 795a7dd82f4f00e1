"""The project file's embeddings."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from pipelines.encoders import ENCODERS, Encoder
from pipelines.encoders.aggregates import Sum
from pipelines.encoders.fused import Fused, Joined
from pipelines.project.checking import Strict, lookup, validated
from pipelines.sources import Source
from pipelines.sources.source import Names
from store import ReelfuseError
from store.errors import choices


class Input(Strict):
    dataset: str | None = None
    column: Names = []
    source: str | None = Field(None, alias="from")
    index: bool = False
    """Keep an approximate index for `similar` and `search`."""


@dataclass(frozen=True)
class EmbeddingSettings:
    dataset: str
    columns: list[str]
    encoder: Encoder
    source: str | None = None
    """The embedding or the experiment that it is made from, in place of columns."""
    reads: tuple[str, ...] = ()
    """The embeddings and each `dataset.column` that it reads besides."""
    index: bool = False


def upstream(table: dict[str, Any]) -> list[Any]:
    """The embeddings and the experiment that a table names, before it is checked."""
    return [table[key] for key in ("from", "onto") if key in table]


def read(
    name: str,
    table: dict[str, Any],
    datasets: dict[str, Source],
    earlier: dict[str, str],
    studies: Collection[str],
) -> EmbeddingSettings:
    """`earlier` has the dataset of each embedding and experiment that it may be made from."""
    where, learnt = f"[embeddings.{name}]", table.get("from") in studies
    if learnt:
        table.setdefault("encoder", Fused.name)
    if "from" in table and "over" in table:
        table.setdefault("encoder", Sum.name)
    if "encoder" not in table:
        raise ReelfuseError(f"{where} needs `encoder`. {choices('', ENCODERS)}")
    kind, own = lookup(ENCODERS, table.pop("encoder"), where, "encoder"), ["dataset", "column", "index"]
    own += [] if issubclass(kind, Sum) else ["from"]
    given = validated(Input, {key: table.pop(key) for key in own if key in table}, where)
    encoder = validated(kind, table, where, also=[*own, "encoder"])
    reads = list(encoder.reads)
    if isinstance(encoder, Sum):
        reads.append(f"{earlier[encoder.source]}.{encoder.key}")
    for reference in (reference for reference in reads if "." in reference):
        lookup(datasets, reference.partition(".")[0], where, "dataset")
    if learnt != isinstance(encoder, Joined) and (learnt or isinstance(encoder, Fused)):
        raise ReelfuseError(
            f"{where}: `fused` and `paint` are the encoders that are made `from` an experiment."
        )
    if encoder.takes in ("vectors", "inputs"):
        if not given.source or given.dataset or given.column:
            raise ReelfuseError(f"{where} needs `from`, an embedding, in place of `dataset` and `column`.")
        if isinstance(encoder, Joined):
            _check_joined(where, encoder, given.source, earlier, studies)
        return EmbeddingSettings(earlier[given.source], [], encoder, given.source, index=given.index)
    columns = list(dict.fromkeys(map(str.strip, given.column))) or (["id"] if encoder.takes == "keys" else [])
    if given.source:
        raise ReelfuseError(f"{where}: encoder `{encoder.name}` takes `dataset` and `column`, not `from`.")
    if not given.dataset or not columns:
        raise ReelfuseError(f"{where} needs `{'column' if given.dataset else 'dataset'}`.")
    if len(columns) > 1 and encoder.takes in ("files", "keys"):
        raise ReelfuseError(f"{where}: encoder `{encoder.name}` takes one column. Make an embedding of each.")
    lookup(datasets, given.dataset, where, "dataset")
    return EmbeddingSettings(given.dataset, columns, encoder, reads=tuple(reads), index=given.index)


def _check_joined(
    where: str, encoder: Joined, source: str, earlier: dict[str, str], studies: Collection[str]
) -> None:
    for other in encoder.joins:
        if other in studies or earlier[other] != earlier[source]:
            raise ReelfuseError(
                f"{where}: '{other}' must be an embedding of {earlier[source]}, as `from` is."
            )
    if source not in studies and (unused := encoder.model_fields_set & set(Joined.model_fields)):
        raise ReelfuseError(f"{where}: `{min(unused)}` is for painting `from` an experiment. Remove it.")
