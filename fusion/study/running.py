"""Training whatever an experiment still lacks, and comparing the results."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fusion import folds, metrics, saving, stored
from fusion.estimator import Estimator
from fusion.fits import of_fit
from fusion.inputs import Rows, Source
from fusion.noise import noisy
from fusion.stored import Examples
from fusion.study import results, scoring
from fusion.study.comparison import Comparison
from fusion.study.plan import Candidate, Here, Spread, Study
from fusion.tasks import Task
from store import ReelfuseError, Store
from store.entries import Fit, Index
from store.errors import choices
from store.hashing import hash_values
from store.writer import Writer

log = logging.getLogger(__name__)

Refit = Callable[[list[str]], Mapping[str, Index]]
"""From some train ids to the inputs that change when their encoders do not learn from those."""


@dataclass
class Run:
    writer: Writer
    name: str
    study: Study
    data: str
    """A hash of the rows and of the code."""
    refit: Refit
    spread: Spread

    def __post_init__(self) -> None:
        self.fits: list[str] = []
        self.searches: list[str] = []
        self.trained = 0
        self._best: dict[str, Estimator] = {}
        self._noisy: dict[tuple[str, float], Source] = {}

    @cached_property
    def examples(self) -> Examples:
        """All models are scored on the same rows, so a row that lacks one input counts against that input."""
        study, store = self.study, Store(self.writer.root)
        found = Examples.load(store, study.inputs, study.targets, study.task, study.group)
        if unused := store.manifest.datasets[study.dataset].rows - len(found.ids):
            log.warning(
                f"{unused:,} rows of {study.dataset} have no {study.target}, split or input, so are left out"
            )
        for name, model in {one.name: one.model for one in study.candidates}.items():
            read = {one: None for other in study.candidates if other.name == name for one in other.inputs}
            model.check(found.x.only(list(read)))
        return found

    def complete(self) -> str:
        """Returns the file of the comparison."""
        metric = self._metric()
        self._train(self.study.candidates)
        self._train(self._control(self._compared(metric)))
        self.searches = [self._search_key(one) for one in self.study.candidates if one.search]
        return self._keep(self._compared(metric).table(), f"experiments/{self.name}")

    def _train(self, candidates: list[Candidate]) -> None:
        study, fits = self.study, self.writer.manifest.fits
        started = self.writer.manifest.started.setdefault(self.name, [])
        for fold in [None, *range(study.folds)]:
            examples, place = None, fold is not None and [fold, study.folds]
            for candidate in candidates:
                keys = [hash_values(self.data, candidate.identity, n, place) for n in range(study.seeds)]
                noise = candidate.noise if fold is None else ()
                finals = {key: hash_values(key, noise) if noise else key for key in keys}
                self.fits += finals.values()
                lacking = {key: final for key, final in finals.items() if final not in fits}
                started += dict.fromkeys([*lacking, *lacking.values()])
                self.trained += len(lacking)
                if repeats := {key: keys.index(key) for key in lacking if key not in fits}:
                    examples = examples or self._examples_of(fold)
                    for key, model, seconds in self._learnt(candidate, examples, repeats):
                        fits[key] = self._fit(f"fits/{key}", candidate, model, examples, fold, seconds)
                        self.writer.checkpoint()
                for key, final in lacking.items() if noise else ():
                    fits[final] = self._with_noise(f"fits/{final}", key, noise)
                    self.writer.checkpoint()

    def _learnt(
        self, candidate: Candidate, examples: Examples, repeats: dict[str, int]
    ) -> Iterator[tuple[str, Estimator, float]]:
        best, spread = self._searched(candidate), self.spread if len(repeats) > 1 else Here()
        models = [(key, best.changed(seed=candidate.model.seed + n)) for key, n in repeats.items()]
        train, dev = (examples.rows(split).only(candidate.inputs) for split in ("train", "dev"))
        if not isinstance(spread, Here):
            train, dev = train.portable(best.reads), dev.portable(best.reads)
        return spread(_learn, (examples.task, train, dev), models)

    def _compared(self, metric: str) -> Comparison:
        fits = [self.writer.manifest.fits[key] for key in self.fits]
        return Comparison(self.writer.root, fits, self.examples, metric)

    def _control(self, compared: Comparison) -> list[Candidate]:
        """The best fusion on its best input alone, and on any that no model has had alone.

        Without these, a better model, or one good input, would pass for fusion.
        """
        known = {(one.name, "+".join(one.inputs)): one for one in self.study.candidates}
        ranked = [known[key] for key in next(iter(compared.rankings.values()))]
        fused = next((one for one in ranked if len(one.inputs) > 1), None)
        if not fused:
            return []
        alone = [one.inputs[0] for one in ranked if len(one.inputs) == 1 and one.inputs[0] in fused.inputs]
        names = [*alone[:1], *(name for name in fused.inputs if name not in alone)]
        wanted = (name for name in names if (fused.name, name) not in known)
        return [Candidate(fused.name, self._searched(fused), [name], noise=fused.noise) for name in wanted]

    def _metric(self) -> str:
        kind = self.examples.task.kind
        valid = [name for name, metric in metrics.METRICS.items() if kind in metric.kinds]
        if (name := self.study.metric or metrics.DEFAULT[kind]) not in valid:
            raise ReelfuseError(f"A {kind} task has no metric '{name}'. {choices(name, valid)}")
        return name

    def _examples_of(self, fold: int | None) -> Examples:
        if fold is None:
            return self.examples
        whole = self.examples
        found = whole.holding_out(
            folds.assign(whole.task, whole.rows("train"), self.study.folds, seed=0) == fold
        )
        again = self.refit(found.ids[np.isin(found.splits, ["held_out", "dev"])].tolist())
        return found.with_sources(stored.inputs(Store(self.writer.root), again, found.ids.tolist()).sources)

    def _search_key(self, candidate: Candidate) -> str:
        """Without the number of trials, so that asking for more goes on from those that are done."""
        search = candidate.search and replace(candidate.search, trials=0)
        return hash_values(self.data, replace(candidate, search=search).identity)

    def _searched(self, candidate: Candidate) -> Estimator:
        if not candidate.search:
            return candidate.model
        from fusion.study.search import best_options

        manifest, key = self.writer.manifest, self._search_key(candidate)
        if key in self._best:
            return self._best[key]
        manifest.started[self.name].append(key)
        train, dev = (self.examples.rows(split).only(candidate.inputs) for split in ("train", "dev"))
        done = manifest.searches.setdefault(key, [])
        self._best[key] = best_options(
            candidate.model,
            candidate.search,
            self.examples.task,
            train,
            dev,
            done,
            self.writer.checkpoint,
            self.spread,
        )
        return self._best[key]

    def _fit(
        self,
        folder: str,
        candidate: Candidate,
        model: Estimator,
        examples: Examples,
        fold: int | None,
        seconds: float,
    ) -> Fit:
        title = f"{candidate.name} on {'+'.join(candidate.inputs)}, seed {model.seed}" + f", fold {fold}" * (
            fold is not None
        )
        history = model.fitted.predictor.history
        log.debug(
            f"{title}: {seconds:.1f} s" + (f", best at epoch {np.argmax(history) + 1}" if history else "")
        )
        whose = candidate.name, candidate.inputs, model.seed, fold
        tables = {view: _stamped(table, *whose) for view, table in scoring.tables(model, examples).items()}
        model.save(saved := self.writer.draft(""))
        return Fit(
            model=candidate.name,
            inputs=candidate.inputs,
            seed=model.seed,
            fold=fold,
            seconds=round(seconds, 3),
            config=self.writer.keep(saved / saving.CONFIG, folder),
            weights=self.writer.keep(saved / saving.WEIGHTS, folder),
            **{view: self._keep(table, folder) for view, table in tables.items()},
        )

    def _with_noise(self, folder: str, key: str, levels: tuple[float, ...]) -> Fit:
        """The fit with more scores: its own on noisy rows, and those of a twin that was trained on such."""
        clean, store, fit = self.examples, Store(self.writer.root), self.writer.manifest.fits[key]
        model, tables = of_fit(store.root, fit), [pq.ParquetFile(store.root / fit.metrics).read()]
        for level in levels:
            for name in (name for name in fit.inputs if (name, level) not in self._noisy):
                seed, allocate = (
                    int(hash_values(name, level), 16),
                    stored.allocator(store, len(clean.x.sources)),
                )
                self._noisy[name, level] = noisy(clean.rows("train").x, name, level, seed, allocate)
            rows = clean.with_sources({name: self._noisy[name, level] for name in fit.inputs})
            twin = model.changed().fit_rows(
                rows.task, *(rows.rows(one).only(fit.inputs) for one in ("train", "dev"))
            )
            scored = zip(
                results.noise_conditions(level), [model, twin, twin], [rows, clean, rows], strict=True
            )
            tables += [_stamped(scoring.under(*one), fit.model, fit.inputs, fit.seed, None) for one in scored]
        return fit.model_copy(update={"clean": key, "metrics": self._keep(pa.concat_tables(tables), folder)})

    def _keep(self, table: pa.Table, folder: str) -> str:
        pq.write_table(table, draft := self.writer.draft())
        return self.writer.keep(draft, folder)


def _learn(shared: tuple[Task, Rows, Rows], one: tuple[str, Estimator]) -> tuple[str, Estimator, float]:
    (key, model), began = one, time.monotonic()
    return key, model.fit_rows(*shared), time.monotonic() - began


def _stamped(table: pa.Table, model: str, inputs: list[str], seed: int, fold: int | None) -> pa.Table:
    texts = {"model": pa.scalar(model), "inputs": pa.scalar("+".join(inputs))}
    for column, value in (
        texts | {"seed": pa.scalar(seed, pa.int32()), "fold": pa.scalar(fold, pa.int32())}
    ).items():
        table = table.append_column(column, pa.repeat(value, len(table)))
    return table
