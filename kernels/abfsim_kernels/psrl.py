"""PSRL: draw a whole tabular model from the posterior, and play its optimal policy."""

import math
from typing import NamedTuple

from .arrays import BLOCK, Bits, Floats, stores
from .compiling import kernel, part
from .copying import fill_array
from .count_dynamics import CountDynamics
from .elementary import dot
from .ensemble import Forecast
from .episode import ENDED, Episode
from .policies import Deterministic
from .rewards import Means
from .streams import gamma, normal


@part
@stores("rewards", "dynamics", "forecast", "policy", "stream")
class PosteriorSampling(NamedTuple):
    rewards: Means  # with one imagined reward of ½ for each pair
    dynamics: CountDynamics
    forecast: Forecast
    policy: Deterministic
    stream: Bits
    drawn_transitions: Floats  # the last column ends the episode [group, pair, S + 1 padded]
    drawn_rewards: Floats  # [group, pair]
    values: Floats  # scratch [2, S + 1 padded]
    beta_r: float
    prior: float  # the Dirichlet prior's whole mass
    can_end: bool
    ended_reward: float

    def plan(self, start: int) -> None:
        _draw_model(self)
        table, horizon = self.dynamics.table, len(self.policy.actions)
        actions = len(table.bonus)
        fill_array(self.values, 0.0)
        for step in range(horizon - 1, -1, -1):
            group, layer = table.group(step), table.layer(step)
            values, next_values = self.values[step % 2], self.values[1 - step % 2]
            values[ENDED] = (horizon - step) * self.ended_reward
            for state in range(self.drawn_rewards.shape[1] // actions):
                values[state] = -math.inf
                for action in range(actions):
                    pair = self.dynamics.pair(state, action)
                    q = table.barrier[layer, 1 + state // BLOCK, action, state % BLOCK]
                    q += self.drawn_rewards[group, pair]
                    q += dot(self.drawn_transitions[group, pair], next_values)
                    if q > values[state]:
                        values[state], self.policy.actions[step, state] = q, action
        self.forecast.values[0] = self.values[0, start]

    def write_policy(self, steps: range, states: range) -> None:
        """`plan` has written it all."""

    def observe(self, episode: Episode) -> None:
        self.rewards.learn_rewards(self.dynamics, episode)
        self.dynamics.learn_transitions(episode)


@kernel
def _draw_model(learner: PosteriorSampling) -> None:
    groups, pairs = learner.drawn_rewards.shape
    states = pairs // len(learner.dynamics.table.bonus)
    prior = learner.prior / (states + learner.can_end)
    for group in range(groups):
        for pair in range(pairs):
            coordinate = group * pairs + pair
            deviation = learner.beta_r / math.sqrt(learner.rewards.precision[coordinate])
            noise = deviation * normal(learner.stream)
            learner.drawn_rewards[group, pair] = learner.rewards.estimate[coordinate] + noise
            row, mass = learner.drawn_transitions[group, pair], 0.0
            while mass == 0.0:  # under a tiny prior every draw can underflow
                learner.dynamics.write_counts(group, pair, row)
                for outcome in range(ENDED if learner.can_end else 0, states):
                    row[outcome] = gamma(learner.stream, prior + row[outcome])
                    mass += row[outcome]
            for outcome in range(len(row)):
                row[outcome] /= mass
