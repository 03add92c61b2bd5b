"""One seed of an experiment, advanced in chunks of compiled episodes."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.loop import Tally
from abfsim_kernels.state import export_state, import_state

from ..storage.checkpoint import Checkpoint, Summary
from .diagnostics import measure
from .experiment import Setup

_CHUNK_SECONDS = 0.1
_LONGEST_CHUNK = 2**15
_CHUNK_GROWTH = 32

# Called after each chunk with the episodes that it played. It returns whether to stop.
Watcher = Callable[[int], bool]


class Simulation:
    """Nothing numerical happens between chunks, so where they end never changes a result."""

    def __init__(self, setup: Setup, seed: int, points: Ints) -> None:
        self.setup, self._points = setup, points
        world_seed, learner_seed, tally_seed = (
            np.random.SeedSequence(seed, spawn_key=(stream,)) for stream in range(3)
        )
        self.world = setup.model.new_world(world_seed)
        self.feedback = setup.feedback.compile()
        self.learner = setup.blueprint.build(learner_seed)
        scale = setup.feedback.scale
        diagnoses = setup.diagnostics and setup.feedback.compares_values
        lowest_value = scale.shift * setup.model.horizon
        self.tally = Tally(tally_seed, setup.evaluate, diagnoses, lowest_value, scale.span)
        self._loop = setup.blueprint.play
        self.episodes, self._seconds = 0, 0.0
        self._pieces: dict[str, list[Floats]] = {}

    def _parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("world", "feedback", "learner", "tally")}

    def resume(self, checkpoint: Checkpoint) -> None:
        import_state(checkpoint.state or {}, checkpoint.episodes, **self._parts())
        self.episodes, self._seconds = checkpoint.episodes, checkpoint.summary.seconds
        self._pieces = {name: [curve] for name, curve in checkpoint.curves.items()}
        self._points = np.union1d(checkpoint.points, self._points[self._points > self.episodes])

    def compile(self) -> None:
        self._loop(self.world, self.feedback, self.learner, self.tally, np.empty((0, 2)), False)

    def advance(self, seconds: float = math.inf, watcher: Watcher | None = None) -> None:
        """Play to the end, or for about `seconds`, or until the watcher says to stop."""
        self.compile()
        deadline, size = time.perf_counter() + seconds, 1
        # Unless every episode is evaluated, only a last one played on its own writes its policy.
        reserved = int(self.setup.evaluate < 1)
        while (left := self.setup.episodes - reserved - self.episodes) > 0:
            count = min(size, left)
            if self.setup.diagnostics:
                count = min(count, int(self._points[self._recorded()]) - self.episodes)
            elapsed = self.play(count, keeps_policy=False)
            affordable = int(_CHUNK_SECONDS * count / max(elapsed, 1e-9))
            size = max(1, min(affordable, size * _CHUNK_GROWTH, _LONGEST_CHUNK))
            if (watcher and watcher(count)) or time.perf_counter() > deadline:
                break
        if reserved and self.episodes < self.setup.episodes:
            self.play(1, keeps_policy=True)
            if watcher:
                watcher(1)

    def _recorded(self) -> int:
        return int(self._points.searchsorted(self.episodes, side="right"))

    def play(self, count: int, keeps_policy: bool) -> float:
        """One chunk. Returns the seconds that it took."""
        curve, first_point, before = np.empty((count, 2)), self._recorded(), self.episodes
        began = time.perf_counter()
        self._loop(self.world, self.feedback, self.learner, self.tally, curve, keeps_policy)
        elapsed = time.perf_counter() - began
        self._seconds += elapsed
        self.episodes += count
        rows = curve[self._points[first_point : self._recorded()] - before - 1]
        recorded = {"regret": rows[:, 0]}
        if self.setup.evaluate < 1:
            recorded["regret_error"] = np.sqrt(rows[:, 1])
        if self.setup.diagnostics and len(rows):
            measured = measure(self.setup, self.learner, self.tally)
            recorded |= {name: np.array([value]) for name, value in measured.items()}
        if len(rows):
            for name, values in recorded.items():
                self._pieces.setdefault(name, []).append(values)
        return elapsed

    def checkpoint(self, with_state: bool) -> Checkpoint:
        """It shares arrays with the simulation, which must not play on while it is in use."""
        feedback, learner = self.setup.feedback, self.learner
        policy, value = feedback.describe_policy(learner.policy)
        planned = float(self.tally.in_regret_unit(learner.forecast.planned_value()))
        summary = Summary(
            self.episodes,
            self._seconds,
            policy_value=value,
            planned_value=planned if feedback.compares_values and math.isfinite(planned) else None,
            queries=int(learner.rewards.rows_used[0]) if feedback.counts_queries else None,
        )
        curves = {name: np.concatenate(pieces) for name, pieces in self._pieces.items()}
        return Checkpoint(
            summary,
            self._points[: self._recorded()],
            {"regret": np.empty(0)} | curves,
            policy,
            self.setup.state_classes,
            export_state(**self._parts()) if with_state else None,
        )


def advance_run(
    setup: Setup,
    seed: int,
    points: Ints,
    checkpoint: Checkpoint | None,
    seconds: float,
    watcher: Watcher | None,
) -> Checkpoint:
    """The task that workers run. It reads no file, so they need not share a disk."""
    simulation = Simulation(setup, seed, points)
    if checkpoint:
        simulation.resume(checkpoint)
    if not setup.blueprint.is_built_in:  # it has no checkpoint to continue from
        seconds = math.inf
    simulation.advance(seconds, watcher)
    return simulation.checkpoint(with_state=seconds < math.inf)
