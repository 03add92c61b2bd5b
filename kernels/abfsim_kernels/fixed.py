"""Learners that play the policy they were handed, and learn nothing."""

from typing import Any, NamedTuple

from .arrays import Floats, Ints, stores
from .compiling import part
from .ensemble import Forecast
from .episode import Episode
from .policies import Deterministic, Stochastic


@part
@stores("policy")
class FixedPolicy(NamedTuple):
    """The uniform baseline, and the stand-in for learners that run in Python."""

    policy: Deterministic | Stochastic
    forecast: Forecast

    def plan(self, start: int) -> None:
        pass

    def write_policy(self, steps: range, states: range) -> None:
        pass

    def observe(self, episode: Any) -> None:
        pass


@part
class Recorder(NamedTuple):
    """Writes every episode into a log."""

    policy: Stochastic
    forecast: Forecast
    states: Ints  # [episode, H]
    actions: Ints  # [episode, H]
    lengths: Ints  # [episode]
    totals: Floats  # [episode]
    episodes: Ints  # [1]

    def plan(self, start: int) -> None:
        pass

    def write_policy(self, steps: range, states: range) -> None:
        pass

    def observe(self, episode: Episode) -> None:
        row = self.episodes[0]
        self.episodes[0] += 1
        self.lengths[row], self.totals[row] = episode.length[0], episode.feedback[0]
        for step in range(episode.length[0]):
            self.states[row, step] = episode.states[step]
            self.actions[row, step] = episode.actions[step]
