"""Learners that play the policy they were handed, and learn nothing."""

from ..arrays import integers, zeros
from .episode import Episode
from .learner import Forecast, Learner
from .policies import Deterministic, Stochastic


class FixedPolicy(Learner):
    """The uniform baseline, and the stand-in for learners that users write."""

    def __init__(self, policy: Deterministic | Stochastic, members: int = 1) -> None:
        self.policy = policy
        self.forecast = Forecast(members)


class Recorder(FixedPolicy):
    """Writes every episode into a log."""

    def __init__(self, policy: Stochastic, episodes: int) -> None:
        super().__init__(policy)
        self.states = integers(episodes, policy.horizon)
        self.actions = integers(episodes, policy.horizon)
        self.lengths = integers(episodes)
        self.totals = zeros(episodes)
        self.recorded = integers(1)

    def observe(self, episode: Episode) -> None:
        row = self.recorded[0]
        self.recorded[0] += 1
        self.lengths[row], self.totals[row] = episode.length[0], episode.feedback[0]
        for step in range(episode.length[0]):
            self.states[row, step] = episode.states[step]
            self.actions[row, step] = episode.actions[step]
