"""Where rows can be compared: in an embedding, or among the fused vectors of an experiment's network."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fusion import fits, stored
from fusion.estimator import Estimator
from pipelines.encoders.fused import features
from pipelines.prediction.chain import require_settings
from pipelines.project import Project
from pipelines.runtime.session import Array
from store import ReelfuseError, Store, neighbours
from store.errors import choices


class Spaces:
    def __init__(self, project: Project) -> None:
        self.project, self.store = project, Store(project.root)
        self.manifest = manifest = self.store.manifest
        built = {
            name: manifest.embeddings[name] for name in project.embeddings if name in manifest.embeddings
        }
        self.forms = {name: manifest.vectors[one.fingerprint].form for name, one in built.items()}
        self._datasets = {name: one.dataset for name, one in built.items()}
        self._datasets |= {
            name: one.study.dataset
            for name, one in project.experiments.items()
            if name in manifest.experiments
        }
        self.networks: dict[str, Estimator] = {}
        """Of the experiments that have been `checked`."""

    def having(self, item: str) -> list[str]:
        vectors = (name for name, form in self.forms.items() if form.kind not in ("tokens", "pixels"))
        names = [
            name for name in vectors if pc.index(self.store.rows(name, None)[1]["id"], item).as_py() >= 0
        ]
        if not names:
            raise ReelfuseError(f"No embedding of vectors has the id '{item}'.")
        return self.of_first_dataset(names)

    def of_first_dataset(self, names: list[str]) -> list[str]:
        return [name for name in names if self._datasets[name] == self._datasets[names[0]]]

    def checked(self, names: Sequence[str]) -> list[str]:
        for name in names:
            if name not in self._datasets:
                raise ReelfuseError(
                    f"There is no embedding or experiment '{name}'. {choices(name, self._datasets)}"
                )
            require_settings(self.project, self.manifest, name)
            self.manifest.require_current(name)
            if name in self.forms:
                neighbours.require_vectors(self.forms[name])
            else:
                self.networks[name] = fits.of_fit(
                    self.store.root, fits.network_of(self.store, name, None, ())
                )
        if len(datasets := sorted({self._datasets[name] for name in names})) > 1:
            raise ReelfuseError(f"Choose from one dataset, not from {' and '.join(datasets)}.")
        return list(dict.fromkeys(names))

    def vector(self, name: str, item: str) -> Array:
        if network := self.networks.get(name):
            return features(network, network.inputs(self.store, [item]))[0]
        return neighbours.vector(self.store, name, item)

    def nearest(
        self, vectors: dict[str, Array], k: int, where: str | None, exact: bool, item: str | None
    ) -> pa.Table:
        plain = {name: vector for name, vector in vectors.items() if name in self.forms}
        fused = {name: self._similarities(network, vectors[name]) for name, network in self.networks.items()}
        dataset = self._datasets[next(iter(vectors))]
        return neighbours.nearest(self.store, plain, k, where, exact, item, (dataset, fused))

    def _similarities(self, network: Estimator, query: Array) -> pa.Table:
        indexes = {name: self.manifest.embeddings[name] for name in network.fitted.widths}
        ids = sorted({one for index in indexes.values() for one in self.store.ids(index)})
        chunks = stored.inputs(self.store, indexes, ids).chunks()
        found = [neighbours.cosines(features(network, x), query[None])[:, 0] for x in chunks]
        return pa.table({"id": ids, neighbours.SCORE: pa.chunked_array(found)})
