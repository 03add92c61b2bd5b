"""The model that a learner has estimated, without its noise or bonus."""

from typing import Any

import numpy as np

from abfsim_kernels.arrays import Flags, Floats
from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.outcome_dynamics import OutcomeDynamics
from abfsim_kernels.exchange.episode import ENDED
from abfsim_kernels.state import export_part

from ..learners.knowledge import Knowledge


def on_pairs(known: Knowledge, weights: Floats) -> Floats:
    """φᵀw [S, A, ...] for weights [d, ...]."""
    if known.features is None:
        return weights.reshape(known.states, known.actions, *weights.shape[1:])
    return known.features @ weights


class Beliefs:
    """In the learner's units. The learner is only read."""

    def __init__(self, learner: Any, known: Knowledge) -> None:
        self.known, dynamics = known, learner.dynamics
        self._dynamics, estimate = dynamics, learner.rewards.estimate
        self._theta = estimate[: dynamics.groups * dynamics.dim].reshape(dynamics.groups, -1)
        if isinstance(dynamics, OutcomeDynamics):
            self._theta = dynamics.mean_rewards(estimate)
        if isinstance(dynamics, CountDynamics):
            self._seen = dynamics.seen_transitions()
        else:
            self.state = export_part(dynamics)

    def rewards(self, step: int) -> Floats:
        """r̂_h [S, A]."""
        return on_pairs(self.known, self._theta[self._dynamics.store.group(step)])

    def visits(self, step: int) -> Floats:
        """Of a learner on counts [S, A]."""
        return on_pairs(self.known, self._dynamics.visits[self._dynamics.store.group(step)])

    def future(self, step: int, values: Floats, ended: float) -> tuple[Floats, float]:
        """ψ̂_h V [d], and the part of V that is taken apart."""
        dynamics, group = self._dynamics, self._dynamics.store.group(step)
        if not isinstance(dynamics, CountDynamics):
            values, mean = np.append(ended, values), 0.0
            if dynamics.centres:
                arrivals = self.state["arrivals"][group]
                mean = (arrivals * values).sum() / max(arrivals.sum(), 1)
            return ((values - mean)[:, None] * self.state["psi"][group]).sum(axis=0), mean
        groups, entries = self._seen
        own = entries[slice(*np.searchsorted(groups, [group, group + 1]))]
        pairs = np.repeat(np.arange(dynamics.pairs), dynamics.successor_count[group])
        arrivals = np.append(values, ended)[np.maximum(dynamics.successors[group, own], ENDED)]
        sums = np.bincount(pairs, dynamics.counts[group, own] * arrivals, dynamics.pairs)
        visits = dynamics.visits[group]
        return sums / np.where(visits > 0, visits + dynamics.shrinkage, 1), 0.0

    def action_values(self, step: int, values: Floats) -> Floats:
        """r̂_h + P̂_h V [S, A]."""
        if (steps_left := self.known.horizon - 1 - step) == 0:
            return self.rewards(step)
        weights, mean = self.future(step, values, steps_left * self.known.scale.ended_reward)
        return self.rewards(step) + on_pairs(self.known, weights) + mean

    def _candidates(self, step: int) -> Flags:
        """The actions on offer. In a table, only those tried, where a state has any."""
        offered, dynamics = self.known.offered, self._dynamics
        offered = offered[min(step, len(offered) - 1)]
        if not isinstance(dynamics, CountDynamics):
            return offered
        is_tried = self.visits(step) > 0
        return offered & (is_tried | ~is_tried.any(axis=1, keepdims=True))

    def greedy_policy(self) -> Floats:
        """The best in this model, as probabilities [H, S, A]."""
        known = self.known
        policy, values = np.zeros((known.horizon, *known.offered.shape[1:])), np.zeros(known.states)
        for step in reversed(range(known.horizon)):
            q = np.where(self._candidates(step), self.action_values(step, values), -np.inf)
            policy[step, np.arange(known.states), q.argmax(axis=1)], values = 1.0, q.max(axis=1)
        return policy
