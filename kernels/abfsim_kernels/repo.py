"""REPO: randomised ensemble policy optimisation, with Hedge over the members."""

import math
from typing import NamedTuple

from .arrays import BLOCK, Bits, Floats, Ints, stores
from .backups import greedy_actions, greedy_backup, softmax_backup, write_softmax_policy
from .compiling import kernel, part
from .copying import copy_array, fill_array
from .dynamics import Dynamics, copy_member, prepare_backup
from .ensemble import Ensemble, Forecast
from .episode import Episode
from .lanes import load, store
from .policies import Stochastic
from .rewards import Means, Regression, has_grown
from .selectors import best_member, hedge_member

_LOG_TWO = math.log(2)


@stores("begun", "first_log_dets", "summed_weights", "summed_values")
class Epoch(NamedTuple):
    """What REPO forgets when a determinant has doubled."""

    begun: Ints  # the epochs begun [1]
    first_log_dets: Floats  # of each Λ_h when the epoch began, then of Λ [groups + 1]
    summed_weights: Floats  # Σw, which holds every member's policy [H, rows, columns]
    summed_values: Floats  # ΣV̂ⁱ(x₁), which holds Hedge's p [m]


@stores("remaining")
class WarmUp(NamedTuple):
    """Reward-free exploration before the first epoch."""

    remaining: Ints  # episodes [1]
    known_threshold: float
    no_rewards: Floats  # zeros, in place of θ̂
    actions: Ints  # scratch [BLOCK]


@part
@stores(
    "rewards", "dynamics", "ensemble", "forecast", "played_weights", "epoch", "warmup", "stream"
)
class PolicyOptimisation(NamedTuple):
    rewards: Regression | Means
    dynamics: Dynamics
    ensemble: Ensemble
    forecast: Forecast
    policy: Stochastic
    played_weights: Floats  # Σw of the chosen member, or w during the warm-up [H, rows]
    epoch: Epoch
    warmup: WarmUp
    stream: Bits
    hedge_cumulative: Floats  # [m]
    logits: Floats  # scratch [A, BLOCK, columns]
    beta_r: float
    beta_p: float
    eta_policy: float
    eta_hedge: float
    hedges: bool  # or plays the argmax, to compare with
    ended_reward: float

    def plan(self, start: int) -> None:
        dynamics, ensemble, forecast = self.dynamics, self.ensemble, self.forecast
        horizon, epoch = len(self.played_weights), self.epoch
        explores = self.warmup.remaining[0] > 0
        if not explores and _epoch_is_over(epoch, self.rewards, dynamics):
            _begin_epoch(epoch, self.rewards, dynamics)
            self.rewards.draw_noise(ensemble, self.beta_r)
            dynamics.add_noise(ensemble, 1.0, self.beta_p)
        estimate = self.warmup.no_rewards if explores else self.rewards.estimate
        ended_reward = 0.0 if explores else self.ended_reward
        for step in range(horizon - 1, -1, -1):
            prepare_backup(dynamics, ensemble, step, start, estimate, ended_reward)
            if explores:  # LSVI-UCB whose reward is the uncertainty itself
                greedy_backup(dynamics, ensemble, step, 1.0 + self.beta_p, 0.0, horizon - step)
            else:
                summed = epoch.summed_weights[step]
                softmax_backup(dynamics, ensemble, step, summed, self.eta_policy, self.logits)
        if not explores:
            for member in range(len(forecast.values)):
                forecast.values[member] = ensemble.values[dynamics.table.start_slot[0], member]
            forecast.chosen[0] = (
                hedge_member(
                    epoch.summed_values, self.eta_hedge, self.stream, self.hedge_cumulative
                )
                if self.hedges
                else best_member(forecast.values)
            )
        played = ensemble.weights if explores else epoch.summed_weights
        copy_member(played, forecast.chosen[0], self.played_weights)

    def write_policy(self, steps: range, states: range) -> None:
        dynamics, policy, eta = self.dynamics, self.policy, self.eta_policy
        for state in range(states.start - states.start % BLOCK, states.stop, BLOCK):
            for step in steps:
                block, weights = dynamics.block_of(step, state), self.played_weights[step]
                if self.warmup.remaining[0] > 0:
                    greedy = greedy_actions(dynamics, step, block, weights, 1.0 + self.beta_p)
                    store(self.warmup.actions, (0,), greedy)
                    _write_certain_actions(self.warmup.actions, step, state, policy)
                else:
                    write_softmax_policy(dynamics, step, state, block, weights, eta, policy)

    def observe(self, episode: Episode) -> None:
        self.rewards.learn_rewards(self.dynamics, episode)
        self.dynamics.learn_transitions(episode)
        if self.warmup.remaining[0] == 0:
            _improve(self.epoch, self.ensemble.weights, self.forecast.values)
            return
        self.warmup.remaining[0] -= 1
        if self.warmup.remaining[0] == 0:
            self.dynamics.freeze_known(self.warmup.known_threshold)


@kernel
def _epoch_is_over(epoch: Epoch, rewards: Regression | Means, dynamics: Dynamics) -> bool:
    growth = rewards.total_log_det() - epoch.first_log_dets[-1]
    for group in range(len(dynamics.log_det)):
        growth = max(growth, dynamics.log_det[group] - epoch.first_log_dets[group])
    return epoch.begun[0] == 0 or has_grown(growth, _LOG_TWO)


@kernel
def _begin_epoch(epoch: Epoch, rewards: Regression | Means, dynamics: Dynamics) -> None:
    """Every policy and p return to uniform."""
    epoch.begun[0] += 1
    copy_array(dynamics.log_det, epoch.first_log_dets)
    epoch.first_log_dets[-1] = rewards.total_log_det()
    fill_array(epoch.summed_weights, 0.0)
    fill_array(epoch.summed_values, 0.0)


@kernel
def _improve(epoch: Epoch, weights: Floats, values: Floats) -> None:
    """π ∝ π exp(η_o Q) and p ∝ p exp(η_x V̂), both as sums in the exponent."""
    summed = epoch.summed_weights
    for step in range(len(weights)):
        for row in range(weights.shape[1]):
            for lane in range(0, weights.shape[2], BLOCK):
                place = (step, row, lane)
                store(summed, place, load(summed, place) + load(weights, place))
    for member in range(len(values)):
        epoch.summed_values[member] += values[member]


@kernel
def _write_certain_actions(actions: Ints, step: int, first: int, policy: Stochastic) -> None:
    for action in range(policy.probabilities.shape[1]):
        for lane in range(BLOCK):
            policy.probabilities[step, action, first + lane] = actions[lane] == action
