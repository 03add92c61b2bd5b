"""The model that a learner has estimated, without its noise or bonus."""

from typing import Any

import numpy as np

from abfsim_kernels.arrays import Flags, Floats, Ints
from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.linear_dynamics import LinearDynamics
from abfsim_kernels.estimators.outcome_dynamics import OutcomeDynamics
from abfsim_kernels.exchange.episode import ENDED
from abfsim_kernels.learners.estimating import EstimatingLearner
from abfsim_kernels.state import export_listing

from .knowledge import Knowledge


def on_pairs(known: Knowledge, weights: Floats) -> Floats:
    """φᵀw [S, A, ...] for weights [d, ...]."""
    if known.features is None:
        return weights.reshape(known.states, known.actions, *weights.shape[1:])
    return known.features @ weights


def reward_weights(learner: EstimatingLearner) -> Floats:
    """θ̂ [H or 1, d] in the learner's units; for each pair, in the mean over its outcomes."""
    dynamics, estimate = learner.dynamics, learner.rewards.estimate
    if isinstance(dynamics, OutcomeDynamics):
        return dynamics.mean_rewards(estimate)
    return estimate[: dynamics.groups * dynamics.dim].reshape(dynamics.groups, -1)


class Beliefs:
    """A learner's estimates as a model, in the learner's units. The learner is only read."""

    def __init__(self, learner: EstimatingLearner, known: Knowledge) -> None:
        self.known, dynamics = known, learner.dynamics
        self._theta = reward_weights(learner)
        self._dynamics: Any = dynamics
        if isinstance(dynamics, CountDynamics):
            groups, _ = seen = dynamics.seen_transitions()
            self._firsts = groups.searchsorted(np.arange(dynamics.groups + 1)).tolist()
            self._pairs, self._counts = dynamics.seen_rows() % dynamics.pairs, dynamics.counts[seen]
            self._successors = np.maximum(dynamics.successors[seen], ENDED)
            self._divisors = np.where(dynamics.visits > 0, dynamics.visits + dynamics.shrinkage, 1)
        else:
            assert isinstance(dynamics, LinearDynamics)
            self._estimate = export_listing(dynamics.stored_estimate())

    def visits(self, step: int) -> Floats:
        """How often a learner on counts has played each pair [S, A]."""
        return on_pairs(self.known, self._dynamics.visits[self._dynamics.store.group(step)])

    def future(self, step: int, values: Floats, ended: float) -> tuple[Floats, float]:
        """ψ̂_h V [d], and the part of V that is taken apart."""
        dynamics, group = self._dynamics, self._dynamics.store.group(step)
        if not isinstance(dynamics, CountDynamics):
            stored = dynamics.store.state_of[: dynamics.store.count[0]]
            values = values if dynamics.store.holds_all else values[stored]
            values, mean = np.concatenate(([ended], values)), 0.0
            if dynamics.centres:
                arrivals = self._estimate["arrivals"][group]
                mean = (arrivals * values).sum() / max(arrivals.sum(), 1)
            return np.einsum("s,sd->d", values - mean, self._estimate["psi"][group]), mean
        entries = slice(*self._firsts[group : group + 2])
        arrivals = np.concatenate((values, [ended]))[self._successors[entries]]
        sums = np.bincount(self._pairs[entries], self._counts[entries] * arrivals, dynamics.pairs)
        return sums / self._divisors[group], 0.0

    def action_values(self, step: int, values: Floats) -> Floats:
        """r̂_h + P̂_h V [S, A]."""
        theta = self._theta[self._dynamics.store.group(step)]
        if (steps_left := self.known.horizon - 1 - step) == 0:
            return on_pairs(self.known, theta)
        weights, mean = self.future(step, values, steps_left * self.known.scale.ended_reward)
        return on_pairs(self.known, theta + weights) + mean

    def rewards(self) -> Floats:
        """r̂ [H or 1, S, A] in the user's units. NaN if not offered or, in a table, never tried."""
        rewards = on_pairs(self.known, self._theta.T).transpose(2, 0, 1)
        is_estimated = self.known.offered
        if isinstance(self._dynamics, CountDynamics):
            is_estimated = self._dynamics.visits.reshape(rewards.shape) > 0
        return np.where(is_estimated, self.known.scale.to_user(rewards, 1), np.nan)

    def _candidates(self) -> Flags:
        """The actions on offer [H or 1, S, A]. In a table only those tried, if a state has any."""
        offered, dynamics = self.known.offered, self._dynamics
        if not isinstance(dynamics, CountDynamics):
            return offered
        is_tried = dynamics.visits.reshape(-1, *offered.shape[1:]) > 0
        return offered & (is_tried | ~is_tried.any(axis=2, keepdims=True))

    def greedy_actions(self) -> Ints:
        """The best in this model [H, S]."""
        known, candidates = self.known, self._candidates()
        choices, states = np.empty((known.horizon, known.states), int), np.arange(known.states)
        values = np.zeros(known.states)
        for step in reversed(range(known.horizon)):
            is_candidate = candidates[min(step, len(candidates) - 1)]
            q = np.where(is_candidate, self.action_values(step, values), -np.inf)
            choices[step] = q.argmax(axis=1)
            values = q[states, choices[step]]
        return choices
