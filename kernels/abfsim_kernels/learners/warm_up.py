"""Reward-free exploration before an ensemble learner's first epoch."""

from ..arrays import full
from ..estimators.rewards import new_estimate
from ..exchange.episode import Episode
from ..jit.parts import Part
from ..planning import sweep
from ..planning.bonuses import ProportionalBonus
from ..planning.clip import Clip
from ..planning.clock import Clock
from ..planning.greedy import GreedyBackup
from ..planning.widths import EllipticalWidths
from ..state import Listing, Stored
from .ensemble_learner import EnsembleLearner


class WarmedUp(Part):
    """Plays LSVI-UCB, with the uncertainty itself as the reward, and then hands over to `learner`.

    The states that are then still more uncertain than `known_threshold` stay unknown for ever.
    """

    def __init__(
        self, learner: EnsembleLearner, episodes: int, beta_p: float, known_threshold: float
    ) -> None:
        self.learner, self.policy, self.forecast = learner, learner.policy, learner.forecast
        self.rewards, self.dynamics = learner.rewards, learner.dynamics
        self.episodes, self.remaining = episodes, full(episodes, 1)
        self.known_threshold, self.began_epoch = known_threshold, learner.began_epoch
        bonus = ProportionalBonus(1.0 + beta_p, Clock(grows=False))
        tight = Clip(self.dynamics.horizon, 0.0, 1.0)
        self.explorer = GreedyBackup(self.dynamics, EllipticalWidths(), bonus, tight)
        self.no_rewards = new_estimate(self.dynamics.groups * self.dynamics.dim)

    def plan(self, start: int) -> None:
        learner, dynamics, ensemble = self.learner, self.dynamics, self.learner.ensemble
        if self.remaining[0] == 0:
            learner.plan(start)
            return
        self.began_epoch[0] = True
        sweep.set_ended_value(ensemble, 0.0)
        for step in range(dynamics.horizon - 1, -1, -1):
            dynamics.fit_weights(step, self.no_rewards, ensemble, learner.weights.array)
            if step > 0:
                sweep.back_up(self.explorer, dynamics, ensemble, learner.weights, step, start)
        learner.played.copy_member(learner.weights, 0, range(dynamics.horizon))

    def write_policy(self, steps: range, states: range) -> None:
        if self.remaining[0] == 0:
            self.learner.write_policy(steps, states)
        else:
            played = self.learner.played
            sweep.write_policy(self.explorer, self.dynamics, played, steps, states, self.policy)

    def observe(self, episode: Episode) -> None:
        self.learner.learn(episode)
        self.improve(1)

    def improve(self, episodes: int) -> None:
        if self.remaining[0] == 0:
            self.learner.improve(episodes)
            return
        self.remaining[0] -= episodes
        self.learner.clock.episodes[0] += episodes
        if self.remaining[0] == 0:
            self.dynamics.freeze_known(self.known_threshold)

    def stored(self) -> Listing:
        yield from self.learner.stored()
        yield "warmup_remaining", Stored(self.remaining, least=0, most=self.episodes)
