"""The poster's ensemble, of which RE-LSVI and REPO are two compositions.

With one member and other estimators it is also UCBVI-TS, LSVI-UCB, UCBVI, RLSVI and label-TS.
"""

from typing import Any

from ..arrays import flags, zeros
from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics
from ..exchange.episode import Episode
from ..exchange.learner import Forecast
from ..jit.parts import Part
from ..planning.clock import Clock
from ..planning.protocols import Backup, EnsembleNoise, MemberChoice, Schedule, Sweep, Widths
from ..planning.sweep import FullSweep, meets_clip, set_ended_value
from ..planning.weights import MemberWeights, PlayedWeights
from ..simd.copying import fill_array
from ..state import Listing

_STORED = (
    "clock",
    "rewards",
    "dynamics",
    "ensemble",
    "widths",
    "noise",
    "backup",
    "selector",
    "schedule",
    "weights",
    "played",
    "summed_values",
    "forecast",
    "sweep",
)


class EnsembleLearner(Part):
    """A learner made of parts. `ended_reward` is what each step pays after an episode's end."""

    def __init__(
        self,
        rewards: Any,
        dynamics: Dynamics,
        ensemble: Ensemble,
        *,
        clock: Clock,
        widths: Widths,
        noise: EnsembleNoise,
        backup: Backup,
        selector: MemberChoice,
        schedule: Schedule,
        ended_reward: float,
        sweep: Sweep | None = None,
        watches_clip: bool = False,
    ) -> None:
        self.rewards, self.dynamics, self.ensemble = rewards, dynamics, ensemble
        self.noise, self.backup, self.selector, self.schedule = noise, backup, selector, schedule
        self.clock, self.widths, self.ended_reward = clock, widths, ended_reward
        self.sweep = sweep or FullSweep()
        self.weights = MemberWeights(dynamics, ensemble)  # w + ζ of the last plan
        self.played = PlayedWeights(dynamics)  # what determines the chosen member's policy
        self.summed_values = zeros(ensemble.members)  # ΣV̂ⁱ(x₁) over the epoch
        self.began_epoch = flags(1)  # whether the last plan did
        self.forecast = Forecast(ensemble.members, watches_clip)
        self.policy: Any = backup.new_policy(dynamics)

    def plan(self, start: int) -> None:
        """Each member plans for h = H, …, 1 on its own ζ. The selector picks the one to play."""
        rewards, dynamics, ensemble = self.rewards, self.dynamics, self.ensemble
        backup, sweep, forecast, horizon = self.backup, self.sweep, self.forecast, dynamics.horizon
        self.clock.begin_plan()
        self.began_epoch[0] = self.schedule.begins_epoch(rewards, dynamics)
        if self.began_epoch[0]:
            self.noise.draw(rewards, dynamics, ensemble)
            backup.restart()
            sweep.restart()
            fill_array(self.summed_values, 0.0)
        forecast.clipped[0] = False
        for step in range(horizon - 1, -1, -1):
            set_ended_value(ensemble, (horizon - 1 - step) * self.ended_reward)
            self.widths.measure(dynamics, rewards.estimate, ensemble, step)
            sweep.fit_weights(dynamics, step, rewards.estimate, ensemble, self.weights.array)
            sweep.back_up(backup, dynamics, ensemble, self.weights, step, start)
            if forecast.watches_clip and sweep.has_values(step):
                forecast.clipped[0] |= meets_clip(backup.clip, dynamics, ensemble, step)
        values = ensemble.values[dynamics.store.start_slot[0], : ensemble.members]
        chosen = forecast.chosen[0] = self.selector.choose(values, self.summed_values)
        self.played.copy_member(backup.policy_weights(self.weights), chosen, range(horizon))
        for member in range(ensemble.members):
            forecast.values[member] = backup.clip.at_start(values[member])

    def write_policy(self, steps: range, states: range) -> None:
        self.sweep.write_policy(self.backup, self.dynamics, self.played, steps, states, self.policy)

    def learn(self, episode: Episode) -> None:
        self.rewards.learn_rewards(self.dynamics, episode)
        self.dynamics.learn_transitions(episode)
        self.sweep.learn(self.dynamics, episode)

    def improve(self, episodes: int) -> None:
        """The last plan was played this many times. Both step sizes are in units of σ̂."""
        self.clock.episodes[0] += episodes
        self.schedule.count(episodes)
        weight = episodes / self.rewards.deviation()
        self.backup.improve(self.weights, weight)
        for member in range(self.ensemble.members):
            self.summed_values[member] += weight * self.forecast.values[member]

    def observe(self, episode: Episode) -> None:
        self.learn(episode)
        self.improve(1)

    def stored(self) -> Listing:
        return ((name, getattr(self, name)) for name in _STORED)
