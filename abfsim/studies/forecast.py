"""Estimating a study's time and memory before it runs."""

from typing import NamedTuple

import numpy as np

from ..running.api import thread_count
from ..running.experiment import Experiment
from ..running.simulation import Simulation
from .study import Study

_PROBE_SECONDS = 0.3
_ALL_PROBES_SECONDS = 10.0
_TUNING_REPEATS = 3  # promising trials get more seeds


class Cost(NamedTuple):
    runs: int
    core_seconds: float
    workers: int
    peak_bytes: float


def estimate_cost(study: Study, workers: int | None) -> Cost:
    """Time a short stretch of each kind of experiment. Nothing is written."""
    kinds = {_kind(experiment): experiment for experiment in study.experiments}
    seconds = min(_PROBE_SECONDS, _ALL_PROBES_SECONDS / len(kinds))
    rates = {kind: _seconds_per_episode(experiment, seconds) for kind, experiment in kinds.items()}
    budget = study.budget
    tuning = _TUNING_REPEATS * budget.trials * budget.seeds * budget.episodes if budget else 0
    core_seconds = sum(
        rates[_kind(e)] * (e.episodes * len(e.seeds) + tuning * bool(e.algorithm._tuned))
        for e in study.experiments
    )
    runs = sum(len(experiment.seeds) for experiment in study.experiments)
    threads = min(thread_count(study.experiments, workers), runs)
    return Cost(runs, core_seconds, threads, 3 * threads * max(e._bytes for e in study.experiments))


def _kind(experiment: Experiment) -> tuple[object, ...]:
    """What the cost of an episode depends on."""
    problem, parameters = experiment._setup.problem, experiment.parameters
    sizes = (problem.states, problem.actions, problem.dim, problem.horizon)
    structure = (parameters.get(key) for key in ("ensemble_size", "tied", "segments"))
    return (experiment.algorithm.name, type(experiment.env), *sizes, *structure)


def _seconds_per_episode(experiment: Experiment, seconds: float) -> float:
    simulation = Simulation(experiment._setup, 0, np.array([experiment.episodes]))
    simulation.advance(seconds)
    return simulation.checkpoint(with_state=False).summary["seconds"] / simulation.episodes
