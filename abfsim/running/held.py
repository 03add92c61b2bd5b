"""Simulating held plans, and the fixed policy that is one plan held for ever."""

import math
import time
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats
from abfsim_kernels.state import require
from abfsim_kernels.tally import HeldTally, Tally
from abfsim_kernels.world.changing_world import follow_policy

from ..storage.checkpoint import Checkpoint
from .simulation import Simulation, Watcher, next_chunk


class HeldSimulation(Simulation):
    """`episodes` includes the block under way, whose regret is known before it is played.

    Blocks never depend on K or on the recorded points, so a longer run extends a shorter one.
    """

    def new_feedback_and_tally(self, seed: np.random.SeedSequence, tally: Tally) -> tuple[Any, Any]:
        known = self.setup.blueprint.known
        return self.setup.feedback.compile_blocks(self.world, known, seed), HeldTally(tally)

    def resume(self, checkpoint: Checkpoint) -> None:
        super().resume(checkpoint)
        observed, end = self.learner.episodes[0], self.learner.block_end[0]
        alike = self.feedback.alike_episodes(self.world, self.learner)
        is_whole = self.feedback.splitter.waiting_episodes() in (0, alike)
        require(is_whole and observed <= self.episodes <= end, "its block under way is invalid")

    def advance(self, seconds: float = math.inf, watcher: Watcher | None = None) -> None:
        self.compile()
        deadline, turns, plans, shown = time.perf_counter() + seconds, 1, 1, self.episodes
        while self.episodes < self.setup.episodes:
            plans_before = self.plans
            taken, elapsed = self.take_turns(turns, plans)
            # A plan can cost a thousand batches, so each has a limit of its own.
            turns = next_chunk(taken, elapsed)
            plans = next_chunk(self.plans - plans_before, elapsed)
            is_done = self.episodes == self.setup.episodes
            played = self.episodes if is_done else max(shown, int(self.learner.episodes[0]))
            if (watcher and watcher(played - shown)) or time.perf_counter() > deadline:
                if watcher:
                    watcher(self.episodes - played)
                break
            shown = played

    def take_turns(self, turns: int, plans: int) -> tuple[int, float]:
        """One chunk, of up to so many turns and plans. Returns the turns taken, and the seconds."""
        stop, curve = self.next_stop(), np.empty((turns, 4))
        self.tally.last_episode[0], self.tally.last_plan[0] = stop, self.plans + plans
        taken, elapsed = self.timed_loop(curve, keeps_policy=True)
        earlier, gaps, plan_starts, block_ends = curve[:taken].T
        points = self.pass_points(min(stop, int(block_ends[-1])))
        rows = np.searchsorted(block_ends, points)
        self.record({"regret": earlier[rows] + gaps[rows] * (points - plan_starts[rows])})
        return taken, elapsed

    def flowed(self) -> int:
        return super().flowed() + int(getattr(self.learner, "flowed", [0])[0])

    def rolled_out(self) -> int:
        return int(self.learner.episodes[0])

    def totals(self) -> Floats:
        return self.tally.totals_at(self.episodes)


class SteadySimulation(Simulation):
    """A fixed policy that loses the same in every episode, so that none needs to be played."""

    def advance(self, seconds: float = math.inf, watcher: Watcher | None = None) -> None:
        gap, before = self.setup.steady_gap, self.episodes
        assert gap is not None
        self.record({"regret": gap * self.pass_points(self.setup.episodes)})
        if watcher:
            watcher(self.episodes - before)

    @property
    def plans(self) -> int:
        return 1

    def rolled_out(self) -> int:
        return 0


class PhasedSimulation(SteadySimulation):
    """The same where rewards change, so that its loss is steady within each phase."""

    def advance(self, seconds: float = math.inf, watcher: Watcher | None = None) -> None:
        deadline = time.perf_counter() + seconds
        parts = self.world, self.setup.model.branches_in(self.world), self.learner.policy
        while (before := self.episodes) < self.setup.episodes:
            reached, regret = follow_policy(*parts, self.next_stop(), self.tally)
            self.record({"regret": np.full(len(self.pass_points(reached)), regret)})
            if (watcher and watcher(reached - before)) or time.perf_counter() > deadline:
                break
