"""A pruned search for a model's options, on the dev rows."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import optuna
from optuna import distributions
from optuna.trial import TrialState
from tqdm import tqdm

from fusion.estimator import Estimator, standardized
from fusion.inputs import Rows
from fusion.metrics import dev_score
from fusion.spaces import Between, Range
from fusion.study.plan import Search, Spread
from fusion.tasks import Diverged, Task
from store.entries import Trial

# A trial is stopped once its best dev score is below the median of the finished ones at the same epoch.
UNPRUNED_TRIALS = 2
UNPRUNED_EPOCHS = 2
RANDOM_TRIALS = 6


def best_options(
    model: Estimator,
    search: Search,
    task: Task,
    train: Rows,
    dev: Rows,
    done: list[Trial],
    save: Callable[[], None],
    spread: Spread,
) -> Estimator:
    """The untrained model with the best options found. `done` has the trials so far, and gets new ones."""
    if not _space(model, search):
        return model
    train, dev, *_ = standardized(task, train, dev)
    shared = model, search, task, train.portable(model.reads), dev.portable(model.reads)
    with tqdm(None, f"searching {model.name}", search.trials, False, initial=len(done), disable=None) as bar:
        # In rounds, each of which knows all before it, so that the result does not depend on who ends first.
        while numbers := range(len(done), min(search.trials, len(done) + spread.width)):
            found = dict(spread(_trial, shared, [(number, done) for number in numbers]))
            done += [found[number] for number in numbers]
            bar.update(len(numbers))
            save()
    finished = [(trial.score, -n) for n, trial in enumerate(done[: search.trials]) if trial.score is not None]
    if not finished:
        raise Diverged(f"Every trial of {model.name} diverged. Set its learning_rate.")
    return model.changed(**done[-max(finished)[1]].options)


def _space(model: Estimator, search: Search) -> dict[str, Range]:
    return {
        name: one for name, one in model.space(search.paper).items() if name not in model.model_fields_set
    }


def _trial(
    shared: tuple[Estimator, Search, Task, Rows, Rows], turn: tuple[int, list[Trial]]
) -> tuple[int, Trial]:
    """It follows from its number and the earlier trials, so a resumed search equals an unbroken one."""
    (model, search, task, train, dev), (number, done) = shared, turn
    ranges = _space(model, search)
    space = {name: _distribution(one) for name, one in ranges.items()}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = int(np.random.default_rng([model.seed, number]).integers(2**31))
    sampler = (
        optuna.samplers.RandomSampler(seed)
        if search.paper
        else optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
    )
    pruner = optuna.pruners.MedianPruner(UNPRUNED_TRIALS, n_warmup_steps=UNPRUNED_EPOCHS - 1)
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    study.add_trials(_frozen(trial, space) for trial in done)
    if not number and not search.paper:
        study.enqueue_trial(
            {name: getattr(model, name) for name in ranges if _holds(ranges[name], getattr(model, name))}
        )
    asked = study.ask(space)
    trial = Trial(options=asked.params)
    with suppress(optuna.TrialPruned, Diverged):
        predictor = model.changed(**asked.params).learn(task, train, dev, partial(_watch, asked, trial))
        trial.score = max(trial.history, default=None) or dev_score(task, dev.y, predictor.outputs(dev.x))
    return number, trial


def _watch(asked: optuna.Trial, trial: Trial, history: list[float]) -> None:
    trial.history = history.copy()
    asked.report(history[-1], len(history) - 1)
    if asked.should_prune():
        raise optuna.TrialPruned


def _distribution(values: Range) -> distributions.BaseDistribution:
    if isinstance(values, Between):
        return distributions.FloatDistribution(values.low, values.high, log=values.log)
    return distributions.CategoricalDistribution(values)


def _holds(values: Range, value: float) -> bool:
    return values.low <= value <= values.high if isinstance(values, Between) else value in values


def _frozen(trial: Trial, space: dict[str, distributions.BaseDistribution]) -> optuna.trial.FrozenTrial:
    pruned = trial.score is None
    return optuna.trial.create_trial(
        state=TrialState.PRUNED if pruned else TrialState.COMPLETE,
        value=trial.history[-1] if pruned and trial.history else trial.score,
        params=trial.options,
        distributions=space,
        intermediate_values=dict(enumerate(trial.history)),
    )
