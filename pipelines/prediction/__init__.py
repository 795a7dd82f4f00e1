"""A trained model together with its encoders: from text and files to labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import fusion
from fusion.estimator import Estimator
from fusion.inputs import Inputs
from fusion.tasks import Matrix
from pipelines import project
from pipelines.prediction import chain, rows
from pipelines.prediction.chain import Chain
from pipelines.prediction.scratch import scratch_store
from store import ReelfuseError, Store
from store.atomic import replacing_folder

NO_INPUT = "it has no input that the model can read"


@dataclass(frozen=True)
class Pipeline:
    model: Estimator
    chain: Chain

    def predict(self, table: rows.Table) -> pa.Table:
        """A row for each of `table`'s: `id`, `predicted`, a `p_` for each label, a `share_` for each input.

        Paths of media start from the folder of a table's file, or else from the working directory.
        """
        is_file = isinstance(table, str | Path)
        with scratch_store(self.chain) as scratch:
            try:
                new = rows.read(table, self.chain.record, scratch.writer)
            except ReelfuseError as error:
                raise ReelfuseError(f"In {table}: {error}" if is_file else str(error)) from error
            scratch.encode(new.cells, [Path(table).resolve().parent if is_file else Path.cwd()])  # type: ignore[arg-type]
            return self._table(new, scratch.inputs(self.model.fitted.widths, new.numbers), scratch.failures())

    def save(self, folder: str | Path) -> bool:
        """Write a new folder that `load` reads anywhere. Returns whether it holds the model as ONNX too."""
        from fusion.onnx import export

        if (folder := Path(folder)).exists():
            raise ReelfuseError(f"{folder} exists. Remove it, or name another folder.")
        with replacing_folder(folder) as draft:
            self.model.save(draft)
            self.chain.save(draft)
            return export(self.model, draft / "model.onnx")

    def _table(self, new: rows.NewRows, x: Inputs, failures: dict[str, list[str]]) -> pa.Table:
        problems = ["; ".join(failures.get(number, [])) for number in new.numbers]
        if not (answered := np.asarray(x.present.any(1))).any():
            raise ReelfuseError(
                f"No row has any of the model's inputs: {', '.join(x.sources)}. {max(problems)}"
            )
        places = pa.array(np.cumsum(answered) - 1, mask=~answered)
        answers = {
            name: pa.array(column).take(places) for name, column in self._answers(x.take(answered)).items()
        }
        notes = [one or (None if has else NO_INPUT) for one, has in zip(problems, answered, strict=True)]
        return pa.table(
            {"id": pa.array(new.ids, pa.string()), **answers, "problem": pa.array(notes, pa.string())}
        )

    def _answers(self, x: Inputs) -> dict[str, Any]:
        fitted = self.model.fitted
        task, outputs = fitted.task, fitted.outputs(x)
        if task.kind == "regression":
            names = ["predicted" if one is None else f"predicted_{one}" for one in task.labels]
            answers = {}
        else:
            names, answers = (
                [f"p_{label}" for label in task.labels],
                {"predicted": self.model.decided(outputs)},
            )
        shares = dict(zip((f"share_{name}" for name in x.sources), self._shares(x, outputs).T, strict=True))
        return answers | dict(zip(names, outputs.T, strict=True)) | shares

    def _shares(self, x: Inputs, outputs: Matrix) -> Matrix:
        """How far a row's outputs move when each input is taken away, as parts of 1. It suits every model."""
        fitted, moved = self.model.fitted, np.asarray(x.present, float) * 1e-12
        several = np.asarray(x.present.sum(1) > 1)
        for i, name in enumerate(x.sources):
            if (rows := several & x.present[:, i]).any():
                change = np.abs(fitted.outputs(x.take(rows).without(name)) - outputs[rows]) / fitted.spread
                moved[rows, i] += change.sum(1)
        return moved / moved.sum(1, keepdims=True)


def load(
    folder: str | Path = ".",
    experiment: str | None = None,
    model: str | None = None,
    inputs: Sequence[str] = (),
) -> Pipeline:
    """An exported folder; or an experiment of the project in `folder`, by default with what dev chose."""
    folder = Path(folder).expanduser()
    if experiment is None:
        if not (folder / chain.FILE).exists():
            raise ReelfuseError(f"{folder} is not an exported model. For a project, name an experiment too.")
        return Pipeline(fusion.load(folder), Chain.load(folder))
    loaded = project.load(folder)
    trained = fusion.trained(store := Store(loaded.root), experiment, model, inputs)
    chain.require_settings(loaded, store.manifest, experiment)
    return Pipeline(trained, Chain.of(loaded, store, trained.fitted.widths))
