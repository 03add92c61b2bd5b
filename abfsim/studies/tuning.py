"""Searching for an algorithm's constants with Optuna."""

import contextlib
import dataclasses
import json
import statistics
import sys
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from os import PathLike
from pathlib import Path
from typing import Any

from .. import archives, checks
from ..errors import InputError
from ..learners.settings import Algorithm, defaulted_names
from ..models.mdp import MDP
from ..results.result import Result
from ..running.api import execute
from ..running.experiment import Experiment, as_stored, describe, setup_of, varied
from ..running.progress import is_wanted
from ..storage.description import Identity, differences
from ..storage.folder import folder_lock
from ..storage.format_1 import records as format_1
from ..storage.records import FORMAT, as_record, pop_format, reading

FIRST_TUNING_SEED = 1_000_000
OBJECTIVES = ("regret", "tail")
# How far below and above its default each kind of parameter is searched.
_RANGES = {"ridge": (1e-4, 20.0), "beta": (1 / 300, 10.0)}
_OTHER_RANGE = (1 / 30, 30.0)
_MOST_DOUBLINGS = 3
_FAILED = 1e300  # the score of a trial that failed; JSON has no infinity


@dataclasses.dataclass(frozen=True)
class SearchBudget:
    episodes: int
    trials: int = 40
    seeds: int = 2
    objective: str = "regret"

    @classmethod
    def from_table(cls, table: Any, episodes: int) -> "SearchBudget":
        if not isinstance(table, Mapping):
            raise InputError("tune must be a table of trials, seeds, episodes and objective")
        checks.optional_module("optuna", "tune")
        checked: dict[str, Any] = {"episodes": episodes}
        for key, value in table.items():
            checks.choice("key of tune", key, [field.name for field in dataclasses.fields(cls)])
            is_count = key != "objective"
            checked[key] = (
                checks.whole_number(key, value)
                if is_count
                else checks.choice(key, value, OBJECTIVES)
            )
        return cls(**checked)


@dataclasses.dataclass(frozen=True)
class _Trial:
    settings: dict[str, float]
    value: float
    seeds: int


@dataclasses.dataclass(frozen=True)
class _StoredSearch:
    experiment: Identity
    budget: dict[str, Any]
    trials: list[_Trial]


class Search:
    """Trials are kept in `path`, so that a search resumes and extends as a run does."""

    def __init__(self, experiment: Experiment, budget: SearchBudget, path: Path | None) -> None:
        count = budget.seeds << _MOST_DOUBLINGS
        self._seeds = seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + count)
        if shared := set(seeds) & set(experiment.seeds):
            raise InputError(f"seed {min(shared)} is kept for tuning; report on other seeds")
        self._base = varied(
            experiment, episodes=budget.episodes, seeds=seeds, record=[], diagnostics=False
        )
        self._budget, self._path = budget, path
        self._free = defaulted_names(experiment.algorithm)
        self._identity = as_record(Identity, vars(describe(self._base)))
        self._fixed_budget = {key: value for key, value in vars(budget).items() if key != "trials"}
        self.trials: list[dict[str, Any]] = []

    @property
    def defaults(self) -> dict[str, float]:
        """Where the search starts, for each parameter that it varies."""
        tuned, resolved = setup_of(self._base).blueprint.tuned, self._base.parameters
        return {name: resolved[name] for name in tuned if name in self._free and resolved[name] > 0}

    def best(self, run_options: Mapping[str, Any]) -> Algorithm:
        if not self.defaults:
            return self._base.algorithm
        with folder_lock(self._path.parent) if self._path else contextlib.nullcontext():
            self._read()
            self._search(run_options)
        best = min(self.trials[: self._budget.trials], key=lambda trial: trial["value"])
        return dataclasses.replace(self._base.algorithm, **best["settings"])

    def _search(self, run_options: Mapping[str, Any]) -> None:
        optuna = checks.optional_module("optuna", "tune")
        space = {}
        for name, default in self.defaults.items():
            low, high = _RANGES.get(name.split("_")[0], _OTHER_RANGE)
            space[name] = optuna.distributions.FloatDistribution(
                low * default, high * default, log=True
            )
        while len(self.trials) < self._budget.trials:
            with _quiet(optuna):
                settings = _proposal(optuna, space, self.trials) if self.trials else self.defaults
            self._try(settings, run_options)
            if len(self.trials) % 10 == 0 and is_wanted(run_options.get("progress")):
                place = f"{self._base.label} on {self._base.env.name}"
                print(
                    f"Tuning {place}: trial {len(self.trials)} of {self._budget.trials}",
                    file=sys.stderr,
                )

    def _try(self, settings: dict[str, float], run_options: Mapping[str, Any]) -> None:
        """Too little exploration wins on lucky seeds and stalls on others, so for as long as a
        trial is the best so far, its seeds are doubled."""
        algorithm = dataclasses.replace(self._base.algorithm, **settings)
        best = min((trial["value"] for trial in self.trials), default=_FAILED)
        scores: list[float] = []
        for doublings in range(_MOST_DOUBLINGS + 1):
            seeds = self._seeds[len(scores) : self._budget.seeds << doublings]
            scores += self._scores(
                varied(self._base, algorithm=algorithm, seeds=seeds), run_options
            )
            if statistics.fmean(scores) >= best:
                break
        trial = {"settings": settings, "value": statistics.fmean(scores), "seeds": len(scores)}
        self.trials.append(trial)
        if self._path:
            stored = {"format": FORMAT, "experiment": vars(self._identity)}
            stored |= {"budget": self._fixed_budget, "trials": self.trials}
            archives.write_text(self._path, json.dumps(stored, indent=1) + "\n")

    def _scores(self, experiment: Experiment, run_options: Mapping[str, Any]) -> list[float]:
        (result,) = execute([experiment], keeps_going=True, **run_options)
        if not result.finished:
            return [_FAILED] * len(experiment.seeds)
        is_tail = self._budget.objective == "tail"
        return (result.tail_regret if is_tail else result.regret[:, -1]).tolist()

    def _read(self) -> None:
        if not (self._path and self._path.exists()):
            return
        with reading(self._path):
            content = json.loads(self._path.read_bytes())
            is_old = pop_format(self._path, content) == 1
            stored = as_record(_StoredSearch, format_1.search(content) if is_old else content)
        self._base, self._identity = as_stored(self._base, [stored.experiment]), stored.experiment
        wanted = describe(self._base)
        changes = differences(
            {f"tuning {key}": value for key, value in stored.budget.items()}
            | stored.experiment.facts(),
            {f"tuning {key}": value for key, value in self._fixed_budget.items()} | wanted.facts(),
        )
        if changes:
            raise InputError(f"{self._path} holds another search: {changes}. Choose another folder")
        self.trials = [vars(trial) for trial in stored.trials]


def _proposal(optuna: Any, space: dict[str, Any], trials: list[dict[str, Any]]) -> dict[str, float]:
    """It depends only on the trials so far, so an interrupted search goes on unchanged."""
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=len(trials)))
    for trial in trials:
        settings = {  # rounding may have moved a value just outside its range
            name: min(max(value, space[name].low), space[name].high)
            for name, value in trial["settings"].items()
        }
        study.add_trial(
            optuna.trial.create_trial(params=settings, distributions=space, value=trial["value"])
        )
    return {name: float(f"{value:.3g}") for name, value in study.ask(space).params.items()}


@contextlib.contextmanager
def _quiet(optuna: Any) -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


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
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Tuning:
    """Search the constants that `algorithm` leaves at their defaults. Needs Optuna.

    Each of the `trials` runs `tuning_seeds` seeds, and up to eight times as many while it is the
    best so far. Its score is the mean final regret or, with `objective="tail"`, the tail regret.
    The first trial is the defaults. The best is then run on `seeds`, which no trial has seen.
    The other arguments are those of `run`.
    """
    default = Experiment(env, algorithm, episodes, seeds)
    table = {"trials": trials, "seeds": tuning_seeds, "objective": objective}
    path = None if out is None else Path(out) / "tuning" / "trials.json"
    search = Search(default, SearchBudget.from_table(table, default.episodes), path)
    if not search.defaults:
        raise InputError(f"{default.label} leaves no parameter to tune")
    options: dict[str, Any] = {"workers": workers, "executor": executor, "progress": progress}
    best = search.best(options)
    tuned = varied(default, algorithm=best, label=None)
    both = [default] if tuned.parameters == default.parameters else [default, tuned]
    results = execute(both, out=out, admits_others=True, **options)
    return Tuning(best, results[-1], results[0], search.trials[:trials])
