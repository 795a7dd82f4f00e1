"""Late fusion of random forests, one for each input, kept as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from fusion.estimator import Estimator, Predictor, Watch
from fusion.inputs import Inputs, Rows
from fusion.models.late import mean_of_present
from fusion.scaling import dense
from fusion.tasks import Matrix, Task
from store.states import State


@dataclass(frozen=True)
class Trees:
    """The nodes of all the trees, end to end. A leaf leads to itself."""

    roots: Matrix
    children: Matrix
    """[nodes, 2]: where to go at or below the threshold, and above it."""
    feature: Matrix
    threshold: Matrix
    value: Matrix
    """[nodes, labels]."""

    @classmethod
    def of(cls, trees: list[Any]) -> "Trees":
        sizes = [tree.node_count for tree in trees]
        roots, own = np.cumsum([0, *sizes[:-1]]), np.arange(sum(sizes))[:, None]
        left, right, feature, threshold, value = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold", "value")
        )
        children = np.stack([left, right], 1)
        children = np.where(children < 0, own, children + np.repeat(roots, sizes)[:, None])
        return cls(roots, children, np.maximum(feature, 0), threshold, value[..., 0].astype(np.float32))

    def outputs(self, values: Matrix) -> Matrix:
        rows, nodes = np.arange(len(values))[:, None], np.tile(self.roots, (len(values), 1))
        for _ in self.children:  # No path is longer, unless a damaged file has it go round.
            above = values[rows, self.feature[nodes]] > self.threshold[nodes]
            if np.array_equal(further := self.children[nodes, above.astype(int)], nodes):
                break
            nodes = further
        return sum(self.value[leaves].astype(np.float64) for leaves in nodes.T) / len(self.roots)  # type: ignore[return-value]


@dataclass
class Forests(Predictor):
    forests: list[Trees]

    def outputs(self, x: Inputs) -> Matrix:
        return mean_of_present(
            x,
            [
                np.concatenate([trees.outputs(dense(some.values(name))) for some in x.chunks()])
                for name, trees in zip(x.sources, self.forests, strict=True)
            ],
        )

    def state(self) -> State:
        return {"forests": list(map(vars, self.forests))}


class Forest(Estimator):
    name = "forest"

    trees: int = Field(100, ge=1, le=10_000)
    leaf_rows: int = Field(3, ge=1)

    def learn(self, task: Task, train: Rows, dev: Rows, watch: Watch | None = None) -> Predictor:
        """On 0/1 columns a regression forest splits by Gini's impurity, and its leaves hold probabilities."""
        from sklearn.ensemble import RandomForestRegressor

        forests = []
        for name, present in zip(train.x.sources, train.x.present.T, strict=True):
            forest = RandomForestRegressor(
                self.trees, min_samples_leaf=self.leaf_rows, max_features="sqrt", random_state=self.seed
            ).set_params(n_jobs=-1)
            values, y = train.x.take(present).values(name), train.y[present]
            if train.x.sources[name].sparse:
                values.indices, values.indptr = (
                    values.indices.astype(np.int32),
                    values.indptr.astype(np.int32),
                )
            forest.fit(values, y if y.shape[1] > 1 else y[:, 0])
            forests.append(Trees.of([one.tree_ for one in forest.estimators_]))
        return Forests(forests)

    def rebuild(self, task: Task, widths: list[int], state: State) -> Predictor:
        return Forests([Trees(**one) for one in state["forests"]])
