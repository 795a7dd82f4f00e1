"""New rows through a chain of encoders. A store of their own takes them the same way that a run does."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fusion import stored
from fusion.inputs import Inputs
from pipelines.encoders.encoder import Context
from pipelines.media import Absent, BadInput
from pipelines.media.files import Locator
from pipelines.prediction.chain import Chain, Link
from pipelines.steps import inputs
from pipelines.steps.encoding import MEMORY, Stage, Work
from store import ReelfuseError, Store
from store.entries import Index
from store.quoting import parquet
from store.writer import Writer, writing

NO_CELLS = "SELECT '' AS id, '' AS cell WHERE false"
UNKNOWN = Absent("it is not among the rows that the model's store had")


@dataclass
class Scratch:
    chain: Chain
    writer: Writer
    indexes: dict[str, Index] = field(default_factory=dict)

    def encode(self, cells: Mapping[str, str], media: Sequence[Path]) -> None:
        """`cells` has a query for (id, cell) by a link's name. Every row lacks a link that is not in it."""
        for link in self.chain.record.links:
            try:
                stage = self._first_stage(link, cells.get(link.name, NO_CELLS), media)
                index = stage.make().index
                if second := stage.encoder.then:
                    table = inputs.of_vectors(self.writer, index, keep_failures=True)
                    index = replace(stage, encoder=second, table=table, source=index, number=1).make().index
            except ReelfuseError as error:
                raise ReelfuseError(f"{link.name}: {error}") from error
            self.indexes[link.name] = index

    def inputs(self, names: Iterable[str], ids: list[str]) -> Inputs:
        return stored.inputs(Store(self.writer.root), {name: self.indexes[name] for name in names}, ids)

    def failures(self) -> dict[str, list[str]]:
        """By id."""
        found, store = defaultdict(list), Store(self.writer.root)
        for link in (
            link for link in self.chain.record.links if link.columns or link.built.takes != "vectors"
        ):
            rows = parquet(store.root / self.indexes[link.name].file)
            for one, reason in store.sql(f"SELECT id, reason FROM {rows} WHERE reason NOT NULL").fetchall():
                found[one].append(f"{link.name}: {reason}")
        return found

    def _first_stage(self, link: Link, cells: str, media: Sequence[Path]) -> "_Frozen":
        writer, encoder, given = self.writer, link.built, dict[str, Any]()
        if encoder.takes == "inputs":
            given["joined"] = {name: self.indexes[name] for name in link.sources}
            table = inputs.of_several(writer, given["joined"], [])
        elif link.sources:
            given["source"] = self.indexes[link.sources[0]]
            table = inputs.of_vectors(writer, given["source"], keep_failures=False)
        else:
            locator = Locator(writer.root, media) if encoder.takes == "files" else None
            with writer.workspace(MEMORY) as db:
                table = inputs.of_cells(db, writer, cells, locator, self.chain.allow_private_urls).table
        return _Frozen(writer, self.chain.folder, link.name, encoder, table, train="", link=link, **given)


@contextmanager
def scratch_store(chain: Chain) -> Iterator[Scratch]:
    """It starts with links to the chain's files, so a row that the store knows is not encoded again."""
    with tempfile.TemporaryDirectory(prefix="reelfuse-") as folder, writing(Path(folder)) as writer:
        writer.manifest = chain.record.manifest.model_copy(deep=True)
        for file in writer.manifest.files():
            (writer.root / file).parent.mkdir(parents=True, exist_ok=True)
            (writer.root / file).symlink_to(chain.root / file)
        writer.checkpoint()
        yield Scratch(chain, writer)


@dataclass(frozen=True, kw_only=True)
class _Frozen(Stage):
    """Learns nothing, and refuses an encoder that is no longer the one that made the store's vectors."""

    link: Link
    number: int = 0

    def _identity(self, context: Context) -> dict[str, Any]:
        if not self.link.identities:
            return super()._identity(context)
        recorded = self.link.identities[self.number]
        if not self.link.is_lookup and (changed := self.encoder.differences(context, recorded)):
            raise ReelfuseError(
                f"Its encoder is not the one that the store was made with: its {changed[0]} differs. "
                "Put that back, or bring the project up to date with `reelfuse run`."
            )
        return recorded

    def _encode(
        self, context: Context, identity: dict[str, Any], pending: Path
    ) -> tuple[Work, dict[str, BadInput]]:
        if self.link.is_lookup:
            return Work(), {item.hash: UNKNOWN for item in inputs.items(pending)}
        return super()._encode(context, identity, pending)

    def _count(self, table: Path, absence: BadInput | None = None) -> tuple[int, int]:
        """No row at all is an absent modality. When every file fails, the fault is with the paths."""
        with self.writer.workspace(MEMORY) as db:
            query = f"SELECT count(*), count(reason), min(reason) FROM {parquet(table)}"
            [(rows, failed, reason)] = db.sql(query).fetchall()
        if rows == failed > 0 and self.encoder.takes == "files":
            raise ReelfuseError(f"No row could be encoded: {reason}")
        return rows - failed, failed
