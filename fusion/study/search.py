"""A pruned search for a model's options, on the dev rows."""

from collections.abc import Callable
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
from fusion.study.plan import Search
from fusion.tasks import Diverged, Task
from store.manifest import Trial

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
) -> Estimator:
    """The untrained model with the best options found. `done` has the trials so far, and gets new ones."""
    ranges = model.space(search.paper).items()
    space = {name: _distribution(one) for name, one in ranges if name not in model.model_fields_set}
    if not space:
        return model
    train, dev, *_ = standardized(task, train, dev)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    pruner = optuna.pruners.MedianPruner(UNPRUNED_TRIALS, n_warmup_steps=UNPRUNED_EPOCHS - 1)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    for trial in done:
        study.add_trial(_frozen(trial, space))
    if not done and not search.paper:
        defaults = {name: getattr(model, name) for name in space}
        study.enqueue_trial(
            {name: value for name, value in defaults.items() if _holds(dict(ranges)[name], value)}
        )

    for number in tqdm(range(len(done), search.trials), f"searching {model.name}", leave=False, disable=None):
        # A sampler of its own for each trial, so that a resumed search draws what an unbroken one does.
        seed = int(np.random.default_rng([model.seed, number]).integers(2**31))
        sampler = (
            optuna.samplers.RandomSampler
            if search.paper
            else partial(optuna.samplers.TPESampler, n_startup_trials=RANDOM_TRIALS)
        )
        study.sampler = sampler(seed=seed)
        asked = study.ask(space)
        trial = Trial(options=asked.params)
        try:
            predictor = model.changed(**asked.params).learn(task, train, dev, partial(_watch, asked, trial))
            trial.score = max(trial.history, default=None) or dev_score(task, dev.y, predictor.outputs(dev.x))
            study.tell(asked, trial.score)
        except (optuna.TrialPruned, Diverged):
            study.tell(asked, state=TrialState.PRUNED)
        done.append(trial)
        save()
    finished = [(trial.score, -n) for n, trial in enumerate(done[: search.trials]) if trial.score is not None]
    if not finished:
        raise Diverged(f"Every trial of {model.name} diverged. Set its learning_rate.")
    return model.changed(**done[-max(finished)[1]].options)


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
