"""Estimating a study's time and memory before it runs."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..learners.settings import declared_searches
from ..running.experiment import Experiment, setup_of, varied
from ..running.progress import say
from ..running.scheduler import Execution, bytes_for_a_thread
from ..running.simulation import Simulation
from ..running.tasks import new_simulation
from .study import Study

_PROBE_SECONDS = 0.3
_ALL_PROBES_SECONDS = 10.0
_RARELY = 1e3  # a `hold` under which nearly all the time goes into blocks
_TUNING_REPEATS = 3  # promising trials get more seeds


@dataclass(frozen=True)
class Cost:
    """The time and the memory that a study is expected to take."""

    runs: int
    core_seconds: float
    workers: int
    peak_bytes: float


def estimate_cost(study: Study, execution: Execution) -> Cost:
    """Time a short stretch of each kind of experiment. Nothing is written."""
    kinds = {_kind(experiment): experiment for experiment in study.experiments}
    say(f"Compiling and timing {len(kinds)} kind(s) of run.", execution.progress)
    seconds = min(_PROBE_SECONDS, _ALL_PROBES_SECONDS / len(kinds))
    rates = {kind: _seconds_per_episode(experiment, seconds) for kind, experiment in kinds.items()}
    budget = study.budget
    tuning = _TUNING_REPEATS * budget.trials * budget.seeds * budget.episodes if budget else 0
    core_seconds = sum(
        rates[_kind(e)] * (e.episodes * len(e.seeds) + tuning * _is_tuned(e))
        for e in study.experiments
    )
    setups = [setup_of(experiment) for experiment in study.experiments for _ in experiment.seeds]
    runs, threads = len(setups), execution.threads(setups)
    return Cost(runs, core_seconds, threads, threads * bytes_for_a_thread(setups))


def _is_tuned(experiment: Experiment) -> bool:
    searches = declared_searches(experiment.algorithm).values()
    return bool(setup_of(experiment).blueprint.tuned) or any(searches)


def _kind(experiment: Experiment) -> tuple[object, ...]:
    """What the cost of an episode depends on."""
    known, parameters = setup_of(experiment).blueprint.known, experiment.parameters
    sizes = (known.states, known.actions, known.dim, known.horizon)
    structure = (parameters.get(key) for key in ("ensemble_size", "tied", "segments", "hold"))
    length = experiment.episodes if parameters.get("hold") else None
    changes = experiment.env.name if setup_of(experiment).model.changes else bool(known.delay)
    return (experiment.algorithm.name, type(experiment.env), changes, *sizes, *structure, length)


def _seconds_per_episode(experiment: Experiment, seconds: float) -> float:
    probe = _probe(experiment, seconds)
    if not setup_of(experiment).plays_blocks or probe.episodes == experiment.episodes:
        return probe.seconds / probe.episodes
    # Plans grow like ln K, and the blocks at most like K.
    growth = math.log(experiment.episodes) / math.log(1 + probe.episodes)
    planning, plans = probe.seconds * growth, probe.plans * growth
    rarely: Any = {"hold": _RARELY}
    probe = _probe(varied(experiment, algorithm=replace(experiment.algorithm, **rarely)), seconds)
    if probe.flowed():  # then a plan's blocks cost the same, however long they are
        return (planning + plans * probe.seconds / probe.plans) / experiment.episodes
    is_done = probe.episodes == experiment.episodes
    played = probe.episodes if is_done else max(1, probe.learner.episodes[0])
    return planning / experiment.episodes + probe.seconds / played


def _probe(experiment: Experiment, seconds: float) -> Simulation:
    simulation = new_simulation(setup_of(experiment), 0, np.array([experiment.episodes]))
    simulation.advance(seconds)
    return simulation
