"""Searching for an algorithm's constants with Optuna."""

import contextlib
import dataclasses
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from .. import checks
from ..errors import InputError
from ..learners.defaults import BETAS, FACTORS, beta_of_factors
from ..learners.settings import Algorithm, declared_searches, defaulted_names
from ..models.mdp import MDP
from ..results.result import Result
from ..running.api import execute
from ..running.experiment import Experiment, as_stored, describe, setup_of, varied
from ..running.progress import say
from ..running.scheduler import Execution
from ..storage.description import Identity, differences
from ..storage.folder import SEARCHES, folder_lock
from ..storage.format_1 import records as format_1
from ..storage.format_2 import records as format_2
from ..storage.records import as_record, read_record, write_record

FIRST_TUNING_SEED = 1_000_000
OBJECTIVES = ("regret", "tail")
# How far below and above its default a parameter is searched. A β lends its range to its factors.
_RANGES = {"ridge_r": (1e-4, 20.0), "ridge_p": (1e-2, 2000.0)} | dict.fromkeys(
    BETAS, (1 / 300, 10.0)
)
_OTHER_RANGE = (1 / 30, 30.0)
_MOST_DOUBLINGS = 3


@dataclasses.dataclass(frozen=True)
class SearchBudget:
    """How much a search may play, and what it minimises."""

    episodes: int
    trials: int = 40
    seeds: int = 2
    objective: str = "regret"

    @classmethod
    def from_table(cls, table: object, episodes: int) -> "SearchBudget":
        if not isinstance(table, Mapping):
            raise InputError("tune must be a table of trials, seeds, episodes and objective")
        checks.optional_module("optuna", "tune")
        for key in table:
            checks.choice("key of tune", key, list(cls.__annotations__))
        objective = checks.choice("objective", table.get("objective", cls.objective), OBJECTIVES)
        counts = {
            key: checks.whole_number(key, n) for key, n in table.items() if key != "objective"
        }
        return cls(**{"episodes": episodes} | counts, objective=objective)


@dataclasses.dataclass(frozen=True)
class _Trial:
    """One setting that was tried, with its score over so many seeds."""

    settings: dict[str, float]
    value: float
    seeds: int


@dataclasses.dataclass(frozen=True)
class _StoredSearch:
    """A search as its file holds it, so that more trials can continue it."""

    experiment: Identity
    budget: dict[str, Any]
    trials: list[_Trial]

    def facts(self) -> dict[str, Any]:
        return self.experiment.facts() | {f"tuning {k}": v for k, v in self.budget.items()}


class Search:
    """Trials are kept in the folder `out`, so that a search resumes and extends as a run does.

    `instances` differ in their model alone. A seed's score is its mean over them.
    """

    def __init__(
        self, instances: Sequence[Experiment], budget: SearchBudget, out: Any, name: str
    ) -> None:
        experiment, count = instances[0], budget.seeds << _MOST_DOUBLINGS
        self._seeds = seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + count)
        if shared := set(seeds) & set(experiment.seeds):
            raise InputError(f"seed {min(shared)} is kept for tuning; report on other seeds")
        self.base, *self._others = (
            varied(instance, episodes=budget.episodes, seeds=seeds, record=[], diagnostics=False)
            for instance in instances
        )
        self._budget = budget
        self._path = None if out is None else Path(out, SEARCHES, f"{name}.json")
        self._free = defaulted_names(experiment.algorithm)
        self._identity = as_record(Identity, vars(describe(self.base)))
        self._fixed_budget = {key: value for key, value in vars(budget).items() if key != "trials"}
        if self._others:
            self._fixed_budget["instances"] = len(instances)
        self.trials: list[_Trial] = []

    @property
    def defaults(self) -> dict[str, float]:
        """Where the search starts, for each parameter that it varies."""
        return {name: self.base.parameters[name] for name in self._ranges() if name in self._free}

    def _ranges(self) -> dict[str, tuple[float, float]]:
        resolved, ranges = self.base.parameters, dict[str, Any]()
        for tuned in setup_of(self.base).blueprint.tuned:
            low, high = _RANGES.get(tuned, _OTHER_RANGE)
            for name in self._setting(tuned):
                ranges[name] = resolved[name] and (low * resolved[name], high * resolved[name])
        ranges |= declared_searches(self.base.algorithm)
        return {name: bounds for name, bounds in ranges.items() if bounds}

    def _setting(self, name: str) -> list[str]:
        """The parameters that set this one. A β is set by its factors, so that it still grows.

        A stored search goes on with the parameters that it began with.
        """
        resolved = self.base.parameters
        if self.trials and name in self.trials[0].settings:
            return [name]
        factors = [factor for factor, beta in beta_of_factors(resolved).items() if beta == name]
        return [factor for factor in factors if resolved.get(factor)] or [name]

    def best(self, execution: Execution) -> Algorithm:
        if not self.defaults:
            return self.base.algorithm
        with folder_lock(self._path.parent) if self._path else contextlib.nullcontext():
            self._read()
            self._search(execution)
        best = min(self.trials[: self._budget.trials], key=lambda trial: trial.value)
        return self._with(best.settings)

    def _with(self, settings: dict[str, float]) -> Algorithm:
        """The algorithm of a trial. The first is the defaults themselves.

        Giving a constant would switch off what the model decided, so that is spelt out.
        """
        if settings == self.defaults:
            return self.base.algorithm
        blueprint = setup_of(self.base).blueprint
        # A stored search has pinned every value, but a β and its factors follow each other.
        kept: dict[str, Any] = dict.fromkeys({*BETAS, *FACTORS} & set(self._free))
        if blueprint.parameters.preset == "auto":
            kept |= {"preset": "auto"} | ({} if blueprint.parameters.hold else {"hold": 0.0})
        if blueprint.parameters.scaled_features and blueprint.known.features is not None:
            kept["scaled_features"] = True
        elif "scaled_features" in self._free and "ridge_p" in settings:
            kept["scaled_features"] = None
        return dataclasses.replace(self.base.algorithm, **kept | settings)

    def _search(self, execution: Execution) -> None:
        optuna = checks.optional_module("optuna", "tune")
        space, ranges, kinds = {}, self._ranges(), optuna.distributions
        for name in self.defaults:
            low, high = ranges[name]
            kind = kinds.IntDistribution if isinstance(low, int) else kinds.FloatDistribution
            space[name] = kind(low, high, log=low > 0)
        while len(self.trials) < self._budget.trials:
            settings = _proposal(optuna, space, self.trials) if self.trials else self.defaults
            for name in settings.keys() & declared_searches(self.base.algorithm):
                settings[name] = _within(space[name], settings[name])  # it was rounded
            self._try(settings, execution)
            if len(self.trials) % 10 == 0 or len(self.trials) == self._budget.trials:
                count = f"trial {len(self.trials)} of {self._budget.trials}"
                where = describe(self.base).instance_of or self.base.env.name
                say(f"Tuning {self.base.label} on {where}: {count}", execution.progress)

    def _try(self, settings: dict[str, float], execution: Execution) -> None:
        """Score a trial. Too little exploration wins on lucky seeds and stalls on others, so for
        as long as a trial is the best so far, its seeds are doubled."""
        algorithm = self._with(settings)
        best = min((trial.value for trial in self.trials), default=math.inf)
        scores: list[float] = []
        for doublings in range(_MOST_DOUBLINGS + 1):
            seeds = self._seeds[len(scores) : self._budget.seeds << doublings]
            scores += self._scores(algorithm, seeds, execution)
            if statistics.fmean(scores) >= best:
                break
        self.trials.append(_Trial(settings, statistics.fmean(scores), len(scores)))
        if self._path:
            write_record(self._path, _StoredSearch(self._identity, self._fixed_budget, self.trials))

    def _scores(self, algorithm: Algorithm, seeds: range, execution: Execution) -> list[float]:
        runs = [
            varied(base, algorithm=algorithm, seeds=seeds) for base in (self.base, *self._others)
        ]
        results = execute(runs, None, execution)  # a failure says nothing of the settings
        is_tail = self._budget.objective == "tail"
        scores = [result.tail_regret if is_tail else result.regret[:, -1] for result in results]
        return np.mean(scores, axis=0).tolist()

    def _read(self) -> None:
        if not (self._path and self._path.exists()):
            return
        stored = read_record(self._path, _StoredSearch, format_1.search, format_2.search)
        self.base, self._identity = as_stored(self.base, [stored.experiment]), stored.experiment
        here = _StoredSearch(describe(self.base), self._fixed_budget, [])
        if changes := differences(stored.facts(), here.facts()):
            raise InputError(f"{self._path} holds another search: {changes}. Choose another folder")
        self.trials = stored.trials


def _within(distribution: Any, value: float) -> float:
    return min(max(value, distribution.low), distribution.high)


def _proposal(optuna: Any, space: dict[str, Any], trials: list[_Trial]) -> dict[str, float]:
    """The next settings to try. They depend only on the trials, so a search resumes unchanged."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)  # it would announce each study
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=len(trials)))
    optuna.logging.set_verbosity(verbosity)
    for trial in trials:
        # Rounding may have moved a value just outside its range.
        settings = {name: _within(space[name], value) for name, value in trial.settings.items()}
        study.add_trial(
            optuna.trial.create_trial(params=settings, distributions=space, value=trial.value)
        )
    return {name: float(f"{value:.3g}") for name, value in study.ask(space).params.items()}


@dataclasses.dataclass(frozen=True)
class Tuning:
    """The outcome of `tune`.

    Attributes
    ----------
    algorithm : Algorithm
        The best settings found. `str` of it is what `--algo` and a study file accept.
    tuned, default : Result
        Those settings and the starting ones, on seeds that the search never saw.
    trials : list of dict
        Each trial's settings and its value on the search's own seeds.

    See `tune` for an example.
    """

    algorithm: Algorithm
    tuned: Result
    default: Result
    trials: list[dict[str, Any]] = dataclasses.field(repr=False)


def tune(
    env: MDP,
    algorithm: Algorithm | str,
    episodes: int | float,
    seeds: int | Iterable[int] = 8,
    *,
    trials: int = 40,
    tuning_seeds: int = 2,
    objective: str = "regret",
    out: checks.AnyPath | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    delay: int = 0,
    corrupted: int = 0,
) -> Tuning:
    """Search the constants that `algorithm` leaves at their defaults. Needs Optuna.

    Each of the `trials` runs `tuning_seeds` seeds, and up to eight times as many while it is the
    best so far. Its score is the mean final regret or, with `objective="tail"`, the tail regret.
    The first trial is the defaults. The best is then run on `seeds`, which no trial has seen.
    The other arguments are those of `run`.

    Returns
    -------
    Tuning

    Examples
    --------
    >>> tuning = abfsim.tune(abfsim.make_env("gap"), "re-lsvi", 100, seeds=2, trials=3)
    >>> len(tuning.trials), tuning.algorithm.name
    (3, 're-lsvi')
    """
    default = Experiment(env, algorithm, episodes, seeds, delay=delay, corrupted=corrupted)
    table = {"trials": trials, "seeds": tuning_seeds, "objective": objective}
    search = Search([default], SearchBudget.from_table(table, default.episodes), out, "trials")
    if not search.defaults:
        raise InputError(f"{default.label} leaves no parameter to tune")
    execution = Execution(workers, executor, progress)
    best = search.best(execution)
    # A stored search keeps its values.
    default = varied(default, algorithm=search.base.algorithm, label=search.base.label)
    tuned = varied(default, algorithm=best, label=None)
    both = [default] if tuned.parameters == default.parameters else [default, tuned]
    results = execute(both, out, execution, admits_others=True)
    return Tuning(best, results[-1], results[0], list(map(vars, search.trials[:trials])))
