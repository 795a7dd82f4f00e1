"""The rows that are nearest to a row, a text or a picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fusion import models, stored
from fusion.scaling import dense
from pipelines import project
from pipelines.encoders.fused import features
from pipelines.encoders.image import ImageEncoder
from pipelines.encoders.text import TextEncoder
from pipelines.encoders.weights import has_towers, resolve
from pipelines.prediction.chain import Chain, Link, require_settings
from pipelines.prediction.scratch import scratch_store
from pipelines.project import Project
from pipelines.runtime.session import Array
from store import ReelfuseError, Store, neighbours
from store.errors import choices
from store.quoting import literal

SEES_PICTURES = ("image", "pixels")
QUERY = "query"


def similar(
    folder: str | Path,
    item: str,
    by: Sequence[str] = (),
    k: int = 10,
    where: str | None = None,
    exact: bool = False,
) -> pa.Table:
    """`by` names embeddings, or experiments for their fused vectors. Left out, it is all that have `item`."""
    spaces = _Spaces(project.load(Path(folder)))
    store, manifest = spaces.store, spaces.store.manifest
    if not by:
        forms = {
            name: manifest.vectors[one.fingerprint].form.kind for name, one in manifest.embeddings.items()
        }
        own = [name for name in spaces.built if forms[name] not in ("tokens", "pixels")]
        if not (
            by := spaces.of_first_dataset(
                [name for name in own if pc.index(store.rows(name, None)[1]["id"], item).as_py() >= 0]
            )
        ):
            raise ReelfuseError(f"No embedding of vectors has the id '{item}'.")
    queries = {}
    for name in spaces.checked(by):
        network = spaces.network(name)
        queries[name] = (
            features(network, network.inputs(store, [item]))[0]
            if network
            else neighbours.vector(store, name, item)
        )
    return spaces.nearest(queries, k, where, exact, item)


def search(
    folder: str | Path,
    text: str | None = None,
    image: str | Path | None = None,
    by: Sequence[str] = (),
    k: int = 10,
    where: str | None = None,
    exact: bool = False,
) -> pa.Table:
    """Left out, `by` is the first embedding of texts and the first of pictures that can take the query."""
    given = {"text": (text or "").strip(), "files": str(image or "")}
    if not any(given.values()):
        raise ReelfuseError("Give a text to search for, or a picture.")
    spaces = _Spaces(project.load(Path(folder)))
    queries = {name: spaces.encoded(name, given) for name in spaces.checked(by or spaces.able(given))}
    return spaces.nearest(queries, k, where, exact, None)


@dataclass
class _Spaces:
    project: Project

    def __post_init__(self) -> None:
        self.store = Store(self.project.root)
        self._manifest, self._networks = self.store.manifest, dict[str, Any]()
        self.built = [name for name in self.project.embeddings if name in self._manifest.embeddings]

    def dataset(self, name: str) -> str:
        experiment = self.project.experiments.get(name)
        return experiment.study.dataset if experiment else self._manifest.embeddings[name].dataset

    def of_first_dataset(self, names: list[str]) -> list[str]:
        return [name for name in names if self.dataset(name) == self.dataset(names[0])]

    def checked(self, names: Sequence[str]) -> list[str]:
        known = [
            *self.built,
            *(name for name in self.project.experiments if name in self._manifest.experiments),
        ]
        for name in names:
            if name not in known:
                raise ReelfuseError(f"There is no embedding or experiment '{name}'. {choices(name, known)}")
            require_settings(self.project, self._manifest, name)
            if name in self.built:
                neighbours.require_vectors(
                    self._manifest.vectors[self._manifest.embeddings[name].fingerprint].form
                )
            if self._manifest.outdated(name):
                raise ReelfuseError(f"'{name}' is not up to date. Run `reelfuse run {name}`.")
        if len(datasets := sorted(set(map(self.dataset, names)))) > 1:
            raise ReelfuseError(
                f"Those are of different datasets: {' and '.join(datasets)}. Choose from one."
            )
        return list(dict.fromkeys(names))

    def network(self, name: str) -> Any:
        """An experiment's, or None for an embedding."""
        if name in self.project.experiments and name not in self._networks:
            self._networks[name] = models.of_fit(
                self.store.root, models.network_of(self.store, name, None, ())
            )
        return self._networks.get(name)

    def able(self, given: dict[str, str]) -> list[str]:
        firsts: dict[str, str] = {}
        own = [
            name
            for name in self.built
            if self._manifest.encoder(name)["encoder"] in ("text", "image", "word2vec", "ngrams")
        ]
        for name in own:
            takes = self.project.embeddings[name].encoder.takes
            if takes not in firsts and (given[takes] or self._other_tower(name)):
                firsts[takes] = name
        if not firsts:
            raise ReelfuseError(
                "No embedding can take this query. A text finds pictures, and a picture texts, by a model "
                'with two towers: make an embedding with model = "google/siglip2-base-patch16-224".'
            )
        return self.of_first_dataset(list(firsts.values()))

    def encoded(self, name: str, given: dict[str, str]) -> Array:
        network = self.network(name)
        names = list(network.fitted.widths) if network else [name]
        chain = Chain.of(self.project, self.store, names)
        if (
            not network
            and not given.get(self.project.embeddings[name].encoder.takes)
            and (other := self._other_tower(name))
        ):
            chain = replace(chain, record=chain.record.model_copy(update={"links": [other]}))
        cells = {
            link.name: f"SELECT '{QUERY}' AS id, {literal(cell)} AS cell"
            for link in chain.record.links
            if (cell := given.get(link.built.takes))
            and (link.built.takes == "text" or link.encoder in SEES_PICTURES)
        }
        if not cells:
            raise ReelfuseError(
                f"'{name}' cannot take {'a text' if given['text'] else 'a picture'} as its query."
            )
        with scratch_store(chain) as scratch:
            scratch.encode(cells, [Path.cwd()])
            if not (x := scratch.inputs(names, [QUERY])).present.any():
                raise ReelfuseError(f"The query has no vector. {'; '.join(scratch.failures()[QUERY])}")
            return (features(network, x) if network else dense(x.values(name)))[0]

    def nearest(
        self, queries: dict[str, Array], k: int, where: str | None, exact: bool, item: str | None
    ) -> pa.Table:
        fused = {name: self._fused(name, queries.pop(name)) for name in list(queries) if self.network(name)}
        dataset = self.dataset(next(iter(queries | fused)))
        return neighbours.nearest(self.store, queries, k, where, exact, item, (dataset, fused))

    def _fused(self, name: str, query: Array) -> pa.Table:
        network = self.network(name)
        indexes = {one: self._manifest.embeddings[one] for one in network.fitted.widths}
        ids = sorted({one for index in indexes.values() for one in self.store.ids(index)})
        chunks = stored.inputs(self.store, indexes, ids).chunks()
        found = [neighbours.cosines(features(network, x), query[None])[:, 0] for x in chunks]
        return pa.table({"id": ids, neighbours.SCORE: pa.chunked_array(found)})

    def _other_tower(self, name: str) -> Link | None:
        """The encoder of the other modality whose vectors are in the same space."""
        encoder = self.project.embeddings[name].encoder
        if not isinstance(encoder, TextEncoder | ImageEncoder) or (
            isinstance(encoder, TextEncoder) and encoder.sequence
        ):
            return None
        if not has_towers(
            resolve(encoder.model, encoder.revision, self.project.folder, self._manifest.pins).config()
        ):
            return None
        other = ImageEncoder if isinstance(encoder, TextEncoder) else TextEncoder
        return Link(name=name, encoder=other.name, settings=encoder.model_dump(include={"model", "revision"}))
