"""An embedding that is made from several others, by an experiment's network or without one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fusion import fits, stored
from fusion.estimator import Estimator
from fusion.stored import Examples
from pipelines.encoders.fused import Joined
from pipelines.project import Project
from pipelines.steps import inputs
from pipelines.steps.embedding import EmbeddingStep, outcome_of
from pipelines.steps.encoding import Made, Stage
from pipelines.steps.step import Outcome
from store import ReelfuseError, Store
from store.entries import Fit, Index
from store.hashing import hash_bytes, hash_values
from store.writer import Writer


def embedding_step(project: Project, name: str) -> EmbeddingStep:
    joined = isinstance(project.embeddings[name].encoder, Joined)
    return (JoinedStep if joined else EmbeddingStep)(project, name)


class JoinedStep(EmbeddingStep):
    @property
    def encoder(self) -> Joined:
        assert isinstance(self.settings.encoder, Joined)
        return self.settings.encoder

    @property
    def reads(self) -> list[str]:
        return [*super().reads, *self.encoder.joins]

    def build(self, writer: Writer, refresh: bool) -> Outcome:
        made, withheld = self._made(writer, [], self.name)
        asset = self.asset_of(writer, made, {}, withheld=withheld)
        return outcome_of(asset, made.work)

    def refitted(self, writer: Writer, held: list[str], asset: str) -> Index:
        return self._made(writer, held, asset)[0].index

    def _made(self, writer: Writer, held: list[str], asset: str) -> tuple[Made, int]:
        """The vectors if the `held` rows are not learnt from, and how many rows the network kept."""
        source, encoder, store = str(self.settings.source), self.encoder, Store(writer.root)
        experiment = self.project.experiments.get(source)
        fit = fits.network_of(store, source, encoder.model, encoder.inputs) if experiment else None
        names = list(dict.fromkeys([*(fit.inputs if fit else [source]), *encoder.joins]))
        indexes = {name: self.upstream_index(writer, name, held, asset) for name in names}
        examples, withheld = None, []
        if fit and experiment and (held or encoder.slice < 1):
            study, own = experiment.study, {name: indexes[name] for name in fit.inputs}
            examples = Examples.load(
                store, fit.inputs, study.targets, study.task, study.group, own, set(held)
            )
            if encoder.slice < 1:
                examples = _sliced(examples, encoder.slice)
                withheld = examples.ids[examples.splits == "train"].tolist()
        table, train = inputs.of_several(writer, indexes, withheld), self.train_query(writer, held)
        stage = _JoinedStage(
            writer,
            self.project.folder,
            asset,
            encoder,
            table,
            train,
            None,
            indexes,
            fit=fit,
            examples=examples,
        )
        return stage.make(), len(withheld)


@dataclass(frozen=True)
class _JoinedStage(Stage):
    fit: Fit | None = None
    examples: Examples | None = None
    """What the fit's model is trained on anew, if not on the experiment's own rows."""

    def _upstream(self) -> dict[str, Any]:
        assert isinstance(self.encoder, Joined)
        found = {"from": [one.fingerprint for one in self.joined.values()], "joins": list(self.joined)}
        return found | {"in_sample": bool(self.fit) and self.encoder.slice == 1}

    def _lessons(self) -> dict[str, Any]:
        found: dict[str, Any] = {"network": self.fit and [self.fit.config, self.fit.weights]}
        if examples := self.examples:
            found["examples"] = hash_values(examples.ids.tolist(), examples.splits.tolist(), examples.targets)
        return found

    def _learn(self, train: Path) -> dict[str, Any]:
        assert isinstance(self.encoder, Joined)
        ids = [item.value for item in inputs.items(train)]
        return self.encoder.fit(self._network(), stored.inputs(Store(self.writer.root), self.joined, ids))

    def _network(self) -> Estimator | None:
        network = fits.of_fit(self.writer.root, self.fit) if self.fit else None
        if network and (examples := self.examples):
            return network.changed().fit_rows(examples.task, examples.rows("train"), examples.rows("dev"))
        return network


def _sliced(examples: Examples, share: float) -> Examples:
    """By a hash of each group's first id, so that a row keeps its side as the table grows."""
    firsts = examples.ids[np.unique(examples.groups, return_index=True)[1]]
    lots = np.array([int(hash_bytes(f"slice {one}".encode())[:8], 16) / 16**8 for one in firsts])
    others = (examples.splits == "train") & (lots[examples.groups] >= share)
    if not others.any():
        raise ReelfuseError("The `slice` takes every train row. Lower it, or set it to 1.")
    return replace(examples, splits=np.where(others, "", examples.splits))
