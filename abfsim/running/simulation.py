"""One seed of an experiment, advanced in chunks of compiled episodes."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.held.learner import Held
from abfsim_kernels.state import export_state, import_state, require
from abfsim_kernels.tally import Tally
from abfsim_kernels.world.changing_world import fixed_policys_loss

from ..archives import Arrays
from ..storage.checkpoint import Checkpoint, Summary
from .diagnostics import measure
from .examining import examine
from .setup import Setup

_CHUNK_SECONDS = 0.1
_LONGEST_CHUNK = 2**15
_CHUNK_GROWTH = 32

# Called after each chunk with the episodes that it played. It returns whether to stop.
Watcher = Callable[[int], bool]


def next_chunk(size: int, elapsed: float) -> int:
    """The size of a chunk that follows one of this size and duration."""
    affordable = int(_CHUNK_SECONDS * size / max(elapsed, 1e-9))
    return max(1, min(affordable, size * _CHUNK_GROWTH, _LONGEST_CHUNK))


class Simulation:
    """One seed's run. Nothing numerical happens between chunks, so their ends change no result."""

    def __init__(self, setup: Setup, seed: int, points: Ints) -> None:
        self.setup, self._points = setup, points
        world_seed, learner_seed, tally_seed, feedback_seed = (
            np.random.SeedSequence(seed, spawn_key=(stream,)) for stream in range(4)
        )
        for_blocks = setup.plays_blocks or setup.steady_gap is not None
        self.world = setup.model.new_world(world_seed, for_blocks)
        self.learner = setup.blueprint.new_learner(learner_seed)
        scale = setup.feedback.scale
        diagnoses = setup.diagnostics and setup.feedback.compares_values
        model = setup.model
        lowest_value = scale.shift * model.horizon - scale.after_end * model.steps_cut_by_discount
        self._terms = Tally(tally_seed, setup.evaluate, diagnoses, lowest_value, scale.span)
        self.feedback, self.tally = self.new_feedback_and_tally(feedback_seed, self._terms)
        self.episodes, self.seconds, self._flowed_before = 0, 0.0, 0
        self._is_cpu_time = True
        self._pieces: dict[str, list[Floats]] = {}

    def new_feedback_and_tally(self, seed: np.random.SeedSequence, tally: Tally) -> tuple[Any, Any]:
        return self.setup.feedback.compile(self.world, self.setup.blueprint.known), tally

    @property
    def plans(self) -> int:
        return int(self.learner.plans[0]) if isinstance(self.learner, Held) else self.episodes

    def totals(self) -> Floats:
        """The tally's sums over the episodes so far."""
        return self.tally.totals

    def _parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("world", "feedback", "learner", "tally")}

    def resume(self, checkpoint: Checkpoint) -> None:
        import_state(checkpoint.state or {}, checkpoint.episodes, **self._parts())
        self.episodes, self.seconds = checkpoint.episodes, checkpoint.summary.seconds
        self._is_cpu_time = checkpoint.summary.is_cpu_time
        curves, self._flowed_before = checkpoint.curves, checkpoint.summary.flowed or 0
        if self.setup.diagnostics and len(checkpoint.points):
            measured = measure(self.setup, self.learner, self.totals())
            if "greedy_loss" in measured:  # which formats 1 and 2 lack
                curves = {"greedy_loss": np.full(len(checkpoint.points), np.nan)} | curves
            require(measured.keys() <= curves.keys(), "it lacks some diagnostic")
        self._pieces = {name: [curve] for name, curve in curves.items()}
        self._points = np.union1d(checkpoint.points, self._points[self._points > self.episodes])

    def compile(self) -> None:
        parts = self._parts().values()
        self.setup.blueprint.play(*parts, np.empty((0, 2)), False)

    def advance(self, seconds: float = math.inf, watcher: Watcher | None = None) -> None:
        """Play to the end, or for about `seconds`, or until the watcher says to stop."""
        self.compile()
        deadline, size = time.perf_counter() + seconds, 1
        # Unless every episode is evaluated, only a last one played on its own writes its policy.
        reserved = int(self.setup.evaluate < 1)
        while (left := self.setup.episodes - reserved - self.episodes) > 0:
            count = min(size, left, self.next_stop() - self.episodes)
            size = next_chunk(count, self.play(count, keeps_policy=False))
            if (watcher and watcher(count)) or time.perf_counter() > deadline:
                break
        if reserved and self.episodes < self.setup.episodes:
            self.play(1, keeps_policy=True)
            if watcher:
                watcher(1)

    def _recorded(self) -> int:
        return int(self._points.searchsorted(self.episodes, side="right"))

    def next_stop(self) -> int:
        """The episode count at which to stop next."""
        stops = self.setup.stops_at_points
        return int(self._points[self._recorded()]) if stops else self.setup.episodes

    def play(self, count: int, keeps_policy: bool) -> float:
        """One chunk. Returns the seconds that it took."""
        curve, before = np.empty((count, 2)), self.episodes
        _, elapsed = self.timed_loop(curve, keeps_policy)
        rows = curve[self.pass_points(before + count) - before - 1]
        errors = {"regret_error": np.sqrt(rows[:, 1])} if self.setup.evaluate < 1 else {}
        self.record({"regret": rows[:, 0]} | errors)
        return elapsed

    def timed_loop(self, curve: Floats, keeps_policy: bool) -> tuple[int, float]:
        """The turns that the loop took, and the seconds."""
        began, began_on_cpu = time.perf_counter(), time.thread_time()
        turns = self.setup.blueprint.play(*self._parts().values(), curve, keeps_policy)
        self.seconds += time.thread_time() - began_on_cpu
        return turns, time.perf_counter() - began

    def pass_points(self, episodes: int) -> Ints:
        """Move on to this many episodes, and return the recorded points on the way."""
        first, self.episodes = self._recorded(), episodes
        return self._points[first : self._recorded()]

    def record(self, curves: dict[str, Floats]) -> None:
        """The values at the points just passed."""
        if len(curves["regret"]):
            if self.setup.model.changes:
                dynamic, loss = curves["regret"], fixed_policys_loss(self.world, self.episodes)
                curves = curves | {"regret": dynamic - loss, "dynamic_regret": dynamic}
            measured = (
                measure(self.setup, self.learner, self.totals()) if self.setup.diagnostics else {}
            )
            for name, values in (curves | measured).items():
                self._pieces.setdefault(name, []).append(np.atleast_1d(values))

    def rolled_out(self) -> int:
        """The episodes that were drawn. The others all belong to the last policy."""
        return self.episodes

    def flowed(self) -> int:
        """The episodes that were drawn as flows."""
        return self._flowed_before

    def _visits(self, policy: Floats) -> Arrays:
        visits, rounds = self.world.visits, 1 + self.setup.feedback.counts_queries
        rest = self.episodes - int(visits[0].sum()) // rounds
        # Format 1 has no count. Format 2 left the last episode of an unheld preset=auto undrawn.
        if rest > max(1, self.episodes - self.rolled_out()):
            return {}
        return {"visits": visits + (rest * self.setup.model.occupancy(policy) if rest else 0.0)}

    def checkpoint(self, with_state: bool) -> Checkpoint:
        """A checkpoint that shares arrays with the simulation, which must not play on meanwhile."""
        feedback, learner = self.setup.feedback, self.learner
        policy, value = feedback.describe_policy(learner.policy)
        planned = float(self._terms.in_regret_unit(learner.forecast.planned_value()))
        is_finished = self.episodes == self.setup.episodes
        learnt, findings = examine(self.setup, learner) if is_finished else ({}, {})
        summary = Summary(
            self.episodes,
            self.seconds,
            policy_value=value,
            planned_value=planned if feedback.compares_values and math.isfinite(planned) else None,
            queries=int(learner.rewards.rows_used[0]) if feedback.counts_queries else None,
            plans=self.plans,
            flowed=self.flowed(),
            is_cpu_time=self._is_cpu_time,
            **findings,
        )
        curves = {name: np.concatenate(pieces) for name, pieces in self._pieces.items()}
        return Checkpoint(
            summary,
            self._points[: self._recorded()],
            {"regret": np.empty(0)} | curves,
            policy,
            learnt | self._visits(policy) if is_finished else {},
            self.setup.state_classes,
            export_state(**self._parts()) if with_state else None,
        )
