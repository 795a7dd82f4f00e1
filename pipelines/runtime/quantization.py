"""Static int8: a few train rows fix each layer's range, so a row's vector never depends on its batch."""

import logging
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np

from pipelines.runtime import fidelity
from pipelines.runtime.engines import Engine, OpenVinoEngine, Tag
from pipelines.runtime.graphs import Model, Tensors
from pipelines.runtime.session import INT8, REFERENCE, Array, Item, Session
from store import ReelfuseError
from store.atomic import made_once
from store.errors import needing
from store.hashing import hash_bytes
from store.states import State

log = logging.getLogger(__name__)
ROWS = 128
LEAST_COSINE = 0.95
"""The mean, between what sets each row apart from the others in int8 and in float32."""


def engine(model: Model, state: State) -> Engine:
    """The quantized graph is cached. It follows from the state, so another machine can make it again."""
    graph, batches = _graph(model), [tuple(batch) for batch in state["batches"]]
    key = hash_bytes(b"".join(one.tobytes() for batch in batches for one in batch))

    def calibrate(folder: Path) -> None:
        log.info(f"Calibrating {model.name} for int8, which later runs will not need to do")
        _quantize(graph, batches, folder / graph.name)

    folder = made_once(graph.with_name(f"int8-{key}"), calibrate)
    return OpenVinoEngine(folder / graph.name, model.traced[1], quantized=True)


def calibrated(model: Model, sessions: Callable[[Engine], list[Session]], sample: Sequence[Item]) -> State:
    """The tensors of half of the sample, if with those the other half keeps close to float32."""
    exact = _Recording(_graph(model), model.traced[1])
    reference = sessions(exact)[-1]
    fidelity.vectors(reference, sample[::2])
    # A row at a time and sorted, since pictures reach their batches in whatever order they are decoded.
    rows = [[tensor[n : n + 1] for tensor in batch] for batch in exact.batches for n in range(len(batch[0]))]
    state = {"batches": sorted(rows, key=lambda row: row[0].tobytes())}
    expected = fidelity.vectors(reference, sample[1::2])
    if len(expected) < fidelity.ENOUGH:
        raise ReelfuseError(
            f"int8 needs {2 * fidelity.ENOUGH} sound train rows to be checked. Remove `precision`."
        )
    found = fidelity.vectors(sessions(engine(model, state))[0], sample[1::2])
    theirs, ours = (np.concatenate([rows[key] for key in expected]) for rows in (expected, found))
    similar = float(fidelity.cosines(ours - ours.mean(0), theirs - theirs.mean(0)).mean())
    log.debug(f"{INT8}: mean cosine {similar:.4f} after centring")
    if not similar >= LEAST_COSINE:
        raise ReelfuseError(
            f"{model.name} loses too much in int8: on these rows its centred vectors keep a cosine of "
            f"{similar:.3f} to float32, and need {LEAST_COSINE}. Remove `precision`."
        )
    return state


class _Recording(OpenVinoEngine):
    def __init__(self, graph: Path, recipe: dict[str, object]) -> None:
        super().__init__(graph, recipe)
        self.precisions, self.batches = [REFERENCE], list[Tensors]()

    def run(self, batches: Iterable[tuple[Tag, Tensors]], precision: str) -> Iterator[tuple[Tag, Array]]:
        given = list(batches)
        self.batches += [tensors for _, tensors in given]
        return super().run(given, precision)


def _graph(model: Model) -> Path:
    if not (graph := model.traced[0]):
        raise ReelfuseError(f"int8 needs OpenVINO, which cannot run {model.name}. Remove `precision`.")
    return graph


def _quantize(graph: Path, batches: list[Tensors], path: Path) -> None:
    os.environ["NNCF_CI"] = "1"  # Its one switch for telemetry.
    import openvino as ov

    with needing("int8"):
        import nncf
    nncf.set_log_level(logging.ERROR)
    original = ov.Core().read_model(graph)
    attends = any(
        one.get_type_name() in ("ScaledDotProductAttention", "Softmax") for one in original.get_ops()
    )
    with warnings.catch_warnings(action="ignore"), redirect_stdout(StringIO()):
        quantized = nncf.quantize(
            original,
            nncf.Dataset(batches, list),
            subset_size=len(batches),
            preset=nncf.QuantizationPreset.MIXED,
            model_type=nncf.ModelType.TRANSFORMER if attends else None,
        )
    ov.save_model(quantized, path, compress_to_fp16=False)
