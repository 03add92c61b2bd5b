"""The poster's ensemble, of which RE-LSVI and REPO are two compositions.

With one member and other estimators it is also UCBVI-TS, LSVI-UCB, UCBVI, RLSVI and label-TS.
"""

from ..arrays import flags, zeros
from ..estimators.rewards import Rewards
from ..exchange.episode import Episode
from ..exchange.learner import Forecast
from ..planning.betas import Betas
from ..planning.noise import EnsembleNoise
from ..planning.schedules import Schedule
from ..planning.selectors import MemberChoice
from ..planning.sweep import Sweep
from ..planning.widths import Widths
from ..simd.copying import fill_array
from ..state import Listing
from .estimating import EstimatingLearner


class EnsembleLearner(EstimatingLearner):
    """An ensemble of m planners on shared estimates, each with a noise ζ of its own.

    Parameters
    ----------
    rewards : estimates θ̂ from the totals
    sweep : runs the backup, and brings the estimate ψ̂ and the ensemble with it
    betas : the scales β_r and β_p
    widths : how uncertain each pair's next value is
    noise : draws ζ
    selector : picks the member to play, by argmax in RE-LSVI and by Hedge in REPO
    schedule : says when ζ is drawn again, which is in every plan for RE-LSVI
    ended_reward : what each step pays after an episode's end
    watches_clip : whether to tell the diagnostics when a value meets the clip
    warm_start : whether an epoch's policies begin one step from uniform, on the last plan's Q
    """

    def __init__(
        self,
        rewards: Rewards,
        sweep: Sweep,
        *,
        betas: Betas,
        widths: Widths,
        noise: EnsembleNoise,
        selector: MemberChoice,
        schedule: Schedule,
        ended_reward: float,
        watches_clip: bool = False,
        warm_start: bool = False,
    ) -> None:
        self.betas, self.rewards = betas, rewards
        self.dynamics, self.ensemble, self.widths = sweep.dynamics, sweep.ensemble, widths
        self.noise, self.backup = noise, sweep.backup
        self.selector, self.schedule, self.warm_start = selector, schedule, warm_start
        self.weights = sweep.weights  # w + ζ of the last plan
        self.played = sweep.played  # what determines the chosen member's policy
        self.summed_values = zeros(self.ensemble.members)  # ΣV̂ⁱ(x₁) over the epoch
        self.forecast, self.sweep = Forecast(self.ensemble.members, watches_clip), sweep
        self.policy, self.ended_reward = sweep.policy, ended_reward
        self.began_epoch = flags(1)  # whether the last plan did

    def plan(self, start: int) -> None:
        """Each member plans for h = H, …, 1 on its own ζ. The selector picks the one to play."""
        rewards, dynamics, ensemble = self.rewards, self.dynamics, self.ensemble
        backup, sweep, forecast, horizon = self.backup, self.sweep, self.forecast, dynamics.horizon
        self.began_epoch[0] = self.schedule.begins_epoch(rewards, dynamics)
        self.betas.begin_plan(rewards)
        if self.began_epoch[0]:
            self.noise.draw(rewards, dynamics, ensemble)
            backup.restart()
            if self.warm_start:
                backup.improve(self.weights, 1.0 / rewards.deviation())
            sweep.restart()
            fill_array(self.summed_values, 0.0)
        forecast.clipped[0] = False
        for step in range(horizon - 1, -1, -1):
            sweep.set_ended_value((horizon - 1 - step) * self.ended_reward)
            self.betas.measure(dynamics, ensemble, step)
            sweep.fit_weights(step, rewards.estimate)
            self.widths.measure(rewards, dynamics, ensemble, step)
            sweep.back_up(step, start)
            if forecast.watches_clip:
                forecast.clipped[0] |= sweep.meets_clip(step)
        values = ensemble.values[dynamics.store.start_slot[0], : ensemble.members]
        chosen = forecast.chosen[0] = self.selector.choose(values, self.summed_values)
        self.played.copy_member(backup.policy_weights(self.weights), chosen, range(horizon))
        for member in range(ensemble.members):
            forecast.values[member] = backup.clip.at_start(values[member])

    def write_policy(self, steps: range, states: range) -> None:
        self.sweep.write_policy(steps, states)

    def learn(self, episode: Episode) -> None:
        """Add an episode to both estimators."""
        self.rewards.learn_rewards(self.dynamics, episode)
        self.dynamics.learn_transitions(episode)
        self.sweep.learn(episode)

    def improve(self, episodes: int) -> None:
        """Update the members' policies and Hedge's sums, after the last plan has been played.

        The update counts once for each of the `episodes`. Both step sizes are in units of σ̂.
        """
        self.betas.episodes[0] += episodes
        self.schedule.count(episodes)
        weight = episodes / self.rewards.deviation()
        self.backup.improve(self.weights, weight)
        for member in range(self.ensemble.members):
            self.summed_values[member] += weight * self.forecast.values[member]

    def observe(self, episode: Episode) -> None:
        self.learn(episode)
        self.improve(1)

    def stored(self) -> Listing:
        scratch = ("policy", "ended_reward", "warm_start", "began_epoch")
        return ((name, value) for name, value in vars(self).items() if name not in scratch)
