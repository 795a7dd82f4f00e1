"""How much of a whole command is the model, and how near that comes to a large matrix product."""

import timeit

import torch

from benchmarks.harness import MODELS, REELFUSE, bench, has_bfloat16, report, timed
from pipelines import project
from pipelines.encoders.encoder import Context
from pipelines.runtime.engines import best_engine
from pipelines.runtime.session import Item
from store import Store
from store.hashing import hash_file

SAMPLE = 1500
OPERATIONS = {"bert": lambda batch: 2 * 85e6 * batch[0].size, "resnet": lambda batch: 8.2e9 * len(batch[0])}


class Recording:
    """An engine that keeps the batches that it is given."""

    def __init__(self, engine):
        self.engine, self.batches = engine, []

    def __getattr__(self, name):
        return getattr(self.engine, name)

    def run(self, batches, precision):
        self.batches = list(batches)
        return self.engine.run(self.batches, precision)


with bench(__doc__, list(OPERATIONS)) as b:
    square = torch.ones(2048, 2048, dtype=torch.bfloat16 if has_bfloat16() else None)
    peak = 2 * 2048**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=20))
    films = b.repeated(b.rows or 25_959)
    folder, some = b.project("whole", films), films[:: len(films) // SAMPLE or 1]
    print(f"A large product of {square.dtype} runs at {peak / 1e9:,.0f} GFLOP/s.\n")
    report("work", "rows", "the command, s", "the model alone, s", "outside it", "of that product's speed")
    for title in b.parts:
        column = MODELS[title][1]
        encoder = project.load(folder).embeddings[f"{column}s"].encoder
        engine = Recording(best_engine(encoder._model(Context(folder, Store(folder), {}, folder))))
        key = hash_file if column == "poster" else str
        session = encoder.sessions_on(engine)[0]
        list(session.encode(Item(key(film[column]), film[column]) for film in some))
        alone = timeit.timeit(lambda: list(engine.engine.run(engine.batches, session.precision)), number=1)  # noqa: B023
        speed = sum(OPERATIONS[title](tensors) for _, tensors in engine.batches) / alone
        run, alone = timed(REELFUSE, "run", f"{column}s", cwd=folder), alone * len(films) / len(some)
        assert f"{session.precision} on" in run.output
        report(
            title,
            f"{len(films):,}",
            f"{run.seconds:.0f}",
            f"{alone:.0f}",
            f"{1 - alone / run.seconds:.0%}",
            f"{speed / peak:.0%}",
        )
