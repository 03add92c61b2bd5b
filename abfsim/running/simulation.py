"""One seed of an experiment, advanced in chunks of compiled episodes."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats, Ints, padded, zeros
from abfsim_kernels.loop import TOTALS, Tally
from abfsim_kernels.streams import new_stream
from abfsim_kernels.world import NOISE_KINDS, World

from ..models.linear import LinearMDP
from ..models.mdp import MDP
from ..models.scale import RewardScale
from ..results.checkpoint import Checkpoint
from ..snapshots import restore, snapshot
from .diagnostics import measure
from .experiment import Setup

_CHUNK_SECONDS = 0.1
_LONGEST_CHUNK = 2**15
_CHUNK_GROWTH = 32

# Called after each chunk with the episodes that it played. It returns whether to stop.
Watcher = Callable[[int], bool]


def new_world(model: MDP, seed: np.random.SeedSequence, scale: RewardScale) -> World:
    starts = np.flatnonzero(model.initial)
    cumulative = np.cumsum(model.initial[starts])
    words = seed.generate_state(5, np.uint64)
    # The loop draws each later start at the end of the episode before it.
    first = np.searchsorted(cumulative[:-1], int(words[4]) / 2**64, side="right")
    width = max(model.states + 1, model.dim if isinstance(model, LinearMDP) else 0)
    return World(
        model._compiled,
        stream=words[:4].copy(),
        start=starts[[first]],
        start_states=starts,
        start_cumulative=cumulative,
        states=model.states,
        actions=model.actions,
        noise=NOISE_KINDS.index(model.noise),
        noise_scale=model.noise_scale,
        reward_low=scale.low,
        reward_span=scale.span,
        rewards=zeros(model.horizon),
        masses=zeros(2, padded(width)),
    )


def new_tally(
    seed: np.random.SeedSequence,
    evaluate: float,
    diagnoses: bool = False,
    value_low: float = 0.0,
    value_span: float = 1.0,
) -> Tally:
    return Tally(zeros(len(TOTALS)), new_stream(seed), evaluate, diagnoses, value_low, value_span)


class Simulation:
    """Nothing numerical happens between chunks, so where they end never changes a result."""

    def __init__(self, setup: Setup, seed: int, points: Ints) -> None:
        self.setup, self._points = setup, points
        world_seed, learner_seed, tally_seed = (
            np.random.SeedSequence(seed, spawn_key=(stream,)) for stream in range(3)
        )
        kind, model = setup.algorithm._feedback, setup.model
        scale = RewardScale() if kind == "own" else model._scale
        self.world = new_world(model, world_seed, scale)
        self.feedback = setup.objective.new_feedback()
        self.learner = setup.algorithm._build(setup.problem, setup.parameters, learner_seed)
        # Preferences reveal differences only, so their values are scaled and never shifted.
        value_low = 0.0 if kind == "preferences" else scale.low * model.horizon
        self.tally = new_tally(tally_seed, setup.evaluate, setup.diagnostics, value_low, scale.span)
        self._loop = setup.algorithm._loop()
        self.episodes, self._seconds = 0, 0.0
        self._pieces: dict[str, list[Floats]] = {}

    def _parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("world", "feedback", "learner", "tally")}

    def resume(self, checkpoint: Checkpoint) -> None:
        restore(checkpoint.state or {}, **self._parts())
        self.episodes, self._seconds = checkpoint.episodes, checkpoint.summary["seconds"]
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
        kind, forecast = self.setup.algorithm._feedback, self.learner.forecast
        policy, value = self.setup.objective.describe_policy(self.learner.policy)
        planned = self.tally.value_low + self.tally.value_span * forecast.values[forecast.chosen[0]]
        is_comparable = kind in ("totals", "steps") and math.isfinite(planned)
        summary = {
            "seconds": self._seconds,
            "policy_value": value,
            "planned_value": float(planned) if is_comparable else None,
            "queries": int(self.learner.rewards.rows_used[0]) if kind == "preferences" else None,
        }
        curves: dict[str, Any] = {
            name: np.concatenate(pieces) for name, pieces in self._pieces.items()
        }
        return Checkpoint(
            self.episodes,
            self._points[: self._recorded()],
            {"regret": np.empty(0)} | curves,
            policy,
            self.setup.state_classes,
            summary,
            snapshot(**self._parts()) if with_state and kind != "own" else None,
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
    simulation.advance(math.inf if setup.algorithm._feedback == "own" else seconds, watcher)
    return simulation.checkpoint(with_state=seconds < math.inf)
