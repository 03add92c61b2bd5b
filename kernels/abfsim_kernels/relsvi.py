"""RE-LSVI: randomised least-squares value iteration with an ensemble.

With one member, and other reward models, it is also UCBVI-TS, LSVI-UCB, UCBVI, RLSVI and label-TS.
"""

import math
from typing import NamedTuple

from .arrays import BLOCK, Floats, stores
from .backups import greedy_actions, greedy_backup
from .compiling import kernel, part
from .dynamics import Dynamics, copy_member, prepare_backup
from .ensemble import Ensemble, Forecast
from .episode import Episode
from .lanes import store
from .logistic import LogisticRewards
from .policies import Deterministic
from .rewards import Means, RarelySwitching, Regression
from .selectors import best_member


@part
@stores("rewards", "dynamics", "ensemble", "forecast", "played_weights")
class ValueIteration(NamedTuple):
    rewards: Regression | Means | RarelySwitching | LogisticRewards
    dynamics: Dynamics
    ensemble: Ensemble
    forecast: Forecast
    policy: Deterministic
    played_weights: Floats  # w of the chosen member [H, rows]
    beta_r: float
    beta_p: float
    clip_low: float  # for each step that remains
    clip_high: float
    ended_reward: float

    def plan(self, start: int) -> None:
        dynamics, ensemble, forecast = self.dynamics, self.ensemble, self.forecast
        horizon = len(self.played_weights)
        if self.beta_r > 0.0:
            self.rewards.draw_noise(ensemble, self.beta_r)
        forecast.clipped[0] = False
        for step in range(horizon - 1, -1, -1):
            low, high = (horizon - step) * self.clip_low, (horizon - step) * self.clip_high
            prepare_backup(
                dynamics, ensemble, step, start, self.rewards.estimate, self.ended_reward
            )
            # Members are ranked by their unclipped value at x₁.
            limits = (low, high) if step > 0 else (-math.inf, math.inf)
            greedy_backup(dynamics, ensemble, step, self.beta_p, limits[0], limits[1])
            if forecast.watches_clip:
                _watch_clip(dynamics, ensemble, step, low, high, forecast)
        start_values = ensemble.values[dynamics.table.start_slot[0], : len(forecast.values)]
        forecast.chosen[0] = best_member(start_values)
        for member in range(len(start_values)):
            value = max(start_values[member], horizon * self.clip_low)
            forecast.values[member] = min(value, horizon * self.clip_high)
        copy_member(ensemble.weights, forecast.chosen[0], self.played_weights)

    def write_policy(self, steps: range, states: range) -> None:
        for state in range(states.start - states.start % BLOCK, states.stop, BLOCK):
            for step in steps:
                block, weights = self.dynamics.block_of(step, state), self.played_weights[step]
                actions = greedy_actions(self.dynamics, step, block, weights, self.beta_p)
                store(self.policy.actions, (step, state), actions)

    def observe(self, episode: Episode) -> None:
        self.rewards.learn_rewards(self.dynamics, episode)
        self.dynamics.learn_transitions(episode)


@kernel
def _watch_clip(
    dynamics: Dynamics, ensemble: Ensemble, step: int, low: float, high: float, forecast: Forecast
) -> None:
    slots, count = dynamics.table.slots_needed(step)
    for slot in slots[:count]:
        for member in range(len(forecast.values)):
            if not low < ensemble.values[slot, member] < high:
                forecast.clipped[0] = True
