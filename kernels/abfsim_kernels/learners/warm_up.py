"""Reward-free exploration before an ensemble learner's first epoch."""

from ..arrays import full
from ..estimators.rewards import new_estimate
from ..exchange.episode import Episode
from ..planning.betas import Betas, Rule
from ..planning.bonuses import ProportionalBonus
from ..planning.clip import Clip
from ..planning.greedy import GreedyBackup
from ..planning.sweep import Sweep
from ..planning.widths import Widths
from ..simd.copying import fill_array
from ..state import Listing, Stored
from .ensemble_learner import EnsembleLearner
from .estimating import EstimatingLearner


class WarmedUp(EstimatingLearner):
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
        betas = Betas(self.dynamics.horizon, Rule(0.0), Rule(1.0 + beta_p))
        tight = Clip(betas, 0.0, 1.0)
        backup = GreedyBackup(self.dynamics, Widths(), ProportionalBonus(betas), tight)
        self.explorer = Sweep(backup, self.dynamics, learner.ensemble, shared=learner.sweep)
        self.no_rewards = new_estimate(self.dynamics.groups * self.dynamics.dim)

    def plan(self, start: int) -> None:
        """Plan on the widths alone while the warm-up lasts, and after it let the learner plan."""
        explorer, horizon = self.explorer, self.dynamics.horizon
        if self.remaining[0] == 0:
            if self.learner.betas.episodes[0] == self.episodes:
                fill_array(explorer.weights.array, 0.0)  # they are no Q for a warm start
            self.learner.plan(start)
            return
        self.began_epoch[0] = True
        explorer.set_ended_value(0.0)
        for step in range(horizon - 1, -1, -1):
            explorer.fit_weights(step, self.no_rewards)
            if step > 0:
                explorer.back_up(step, start)
        explorer.played.copy_member(explorer.weights, 0, range(horizon))

    def write_policy(self, steps: range, states: range) -> None:
        if self.remaining[0] == 0:
            self.learner.write_policy(steps, states)
        else:
            self.explorer.write_policy(steps, states)

    def observe(self, episode: Episode) -> None:
        self.learner.learn(episode)
        self.improve(1)

    def improve(self, episodes: int) -> None:
        """Count the episodes played. The last one of the warm-up fixes which states are known."""
        if self.remaining[0] == 0:
            self.learner.improve(episodes)
            return
        self.remaining[0] -= episodes
        self.learner.betas.episodes[0] += episodes
        if self.remaining[0] == 0:
            self.dynamics.freeze_known(self.known_threshold)

    def stored(self) -> Listing:
        yield from self.learner.stored()
        yield "warmup_remaining", Stored(self.remaining, least=0, most=self.episodes)
