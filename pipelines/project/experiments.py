"""The project file's experiments."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, product
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from fusion import MODELS, Single
from fusion.fits import matching
from fusion.metrics import METRICS
from fusion.study.plan import PAPER_TRIALS, Candidate, Search, Study
from fusion.tasks import Kind
from pipelines.project.checking import Strict, lookup, validated
from pipelines.sources import Source
from pipelines.sources.source import Names
from store import ReelfuseError

# Past this, an ablation leaves out one input at a time.
MOST_INPUTS_FOR_ALL_SUBSETS = 4

Trials = Annotated[int, Field(ge=0, le=10_000, strict=True)] | Literal["paper"]
Levels = Annotated[
    tuple[Annotated[float, Field(gt=0, le=10)], ...],
    BeforeValidator(
        lambda given: [given] if isinstance(given, int | float) else given,
        json_schema_input_type=float | list[float],
    ),
]


class Published(Strict):
    """A paper's figures for one of the models, by metric."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float]

    model: str
    inputs: Names = []
    target: str | None = None
    """Which one, of several."""


class Experiment(Strict):
    inputs: Names = Field(min_length=1)
    target: Names = Field(min_length=1)
    models: Names = Field(["auto"], min_length=1)
    task: Kind | None = None
    metric: str | None = None
    seed: int = Field(0, ge=0, lt=2**31)
    seeds: int = Field(1, ge=1, le=100)
    folds: Literal[0] | Annotated[int, Field(ge=2, le=100)] = 0
    group: str | None = None
    ablation: bool = False
    search: Trials = 0
    noise: Levels = ()
    defaults: dict[str, Any] = {}
    options: dict[str, dict[str, Any]] = {}
    published: list[Published] = []


class Variant(Strict):
    """What an entry of `options` says besides the model's own options."""

    model: str
    inputs: Names = []
    each: bool = False
    """A model for each of the inputs alone, in place of one over them all."""
    search: Trials
    noise: Levels


@dataclass(frozen=True)
class ExperimentSettings:
    study: Study
    published: list[Published]


def upstream(name: str, table: dict[str, Any], embeddings: Mapping[str, object]) -> list[str]:
    inputs = validated(Experiment, table, f"[experiments.{name}]").inputs
    for one in inputs:
        lookup(embeddings, one, f"[experiments.{name}]", "embedding")
    return inputs


def read(
    name: str,
    table: dict[str, Any],
    datasets: dict[str, Source],
    dataset_of: dict[str, str],
    columns_behind: dict[str, set[str]],
) -> ExperimentSettings:
    where = f"[experiments.{name}]"
    given = validated(Experiment, table, where)
    inputs, targets = list(dict.fromkeys(given.inputs)), list(dict.fromkeys(map(str.strip, given.target)))
    dataset, *others = sorted({dataset_of[one] for one in inputs})
    if others:
        raise ReelfuseError(
            f"{where} mixes embeddings of {dataset} and {others[0]}. Join those with source `sql`."
        )
    for one, target in product(inputs, targets):
        if target.lower() in columns_behind[one]:
            raise ReelfuseError(f"{where}: its input '{one}' is made from its target, '{target}'.")

    names = dict.fromkeys([*given.models, Single.name])
    candidates = [one for model in names for one in _candidates(name, model, given, inputs)]
    for one in [*given.options, *(figures.model for figures in given.published)]:
        lookup(names, one, where, "model among its `models` named")
    for metric in filter(
        None, [given.metric, *(key for one in given.published for key in one.model_extra or {})]
    ):
        lookup(METRICS, metric, where, "metric")
    for key in given.defaults.keys() - {key for one in candidates for key in type(one.model).model_fields}:
        raise ReelfuseError(f"[experiments.{name}.defaults]: none of its models has an option '{key}'.")
    for one in filter(None, (figures.target for figures in given.published)):
        lookup(dict.fromkeys(targets if len(targets) > 1 else []), one, where, "target, of several, named")
    group = given.group or datasets[dataset].group
    study = Study(
        dataset,
        inputs,
        targets,
        candidates,
        given.task,
        given.seeds,
        given.folds,
        group and group.strip(),
        given.metric,
    )
    return ExperimentSettings(study, [_matched(where, one, candidates) for one in given.published])


def _matched(where: str, figures: Published, candidates: list[Candidate]) -> Published:
    """With the inputs of the one candidate that the figures are for."""
    named = [one.inputs for one in candidates if one.name == figures.model]
    if inputs := matching(named, figures.inputs):
        return figures.model_copy(update={"inputs": inputs})
    raise ReelfuseError(
        f"{where}: the `inputs` of the figures published for '{figures.model}' must be one of {named}."
    )


def _candidates(experiment: str, name: str, given: Experiment, every: list[str]) -> list[Candidate]:
    where, options = f"[experiments.{experiment}.options.{name}]", dict(given.options.get(name, {}))
    own = {key: options.pop(key) for key in Variant.model_fields if key in options}
    variant = validated(Variant, {"model": name, "search": given.search, "noise": given.noise} | own, where)
    kind = lookup(MODELS, variant.model, where if "model" in own else f"[experiments.{experiment}]", "model")
    defaults = {key: value for key, value in given.defaults.items() if key in kind.model_fields}
    model = validated(kind, {"seed": given.seed} | defaults | options, where, also=list(Variant.model_fields))
    if model.task not in (None, given.task):
        raise ReelfuseError(f"{where}: all models have one `task`. Set it in [experiments.{experiment}].")
    for one in variant.inputs:
        lookup(dict.fromkeys(every), one, where, "input of the experiment named")
    inputs = [one for one in every if one in (variant.inputs or every)]

    alone = variant.each or Single.name in (name, kind.name)
    sizes = [1] if alone else [len(inputs)]
    if given.ablation and not alone:
        least = 1 if len(inputs) <= MOST_INPUTS_FOR_ALL_SUBSETS else len(inputs) - 1
        sizes = list(range(len(inputs), least - 1, -1))
    search = Search(PAPER_TRIALS, paper=True) if variant.search == "paper" else Search(variant.search)
    return [
        Candidate(name, model, list(some), search if search.trials else None, variant.noise)
        for size in sizes
        for some in combinations(inputs, size)
    ]
