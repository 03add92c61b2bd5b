"""True models whose rewards change, and their optimum for the rewards that they now hold.

Each run has its own, which shares the transitions with a fixed model.
"""

import math
import sys

import numpy as np

from ..arrays import Floats, zeros
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.elementary import dot
from ..simd.lanes import fma, full_pack, total
from ..simd.layout import PACK, packed, unsigned
from ..simd.memory import load
from .models import LinearFactors, OutcomeList

TIE = 8 * sys.float_info.epsilon
"""Values that differ by a smaller share of themselves count as equal."""


class ChangingOutcomes(OutcomeList):
    """A table whose rewards are those of the phase that was last set.

    `sequence` has a row of rewards for each phase. The table `placed` gives the transitions, and in
    place of each outcome's reward it has that reward's place in such a row.
    """

    def __init__(self, placed: OutcomeList, sequence: Floats) -> None:
        own = {"rewards": zeros(len(placed.rewards)), "means": zeros(*placed.means.shape)}
        vars(self).update(vars(placed) | own)
        self.sequence, self.places = sequence, placed.rewards.astype(np.int64)
        self.by_row = self.means.reshape(-1)

    def set_phase(self, phase: int) -> None:
        rewards = self.sequence[phase]
        for row in range(len(self.by_row)):
            mean = 0.0
            for outcome in range(self.row_starts[row], self.row_starts[row + 1]):
                self.rewards[outcome] = rewards[unsigned(self.places[outcome])]
                mean += self.probabilities[outcome] * self.rewards[outcome]
            self.by_row[row] = mean

    def back_up(self, step: int, values: Floats, q: Floats, is_paid: bool) -> None:
        """q ← P_h V [S, A], and r_h if that `is_paid`. An action that is not offered gets -∞."""
        for state in range(self.states):
            for action in range(self.actions):
                row = unsigned(self.row(step, state, action))
                first, stop = self.row_starts[row], self.row_starts[row + unsigned(1)]
                value = is_paid * self.by_row[row] if stop > first else -math.inf
                for outcome in range(unsigned(first), unsigned(stop)):
                    value += self.probabilities[outcome] * values[self.next_states[outcome]]
                q[state, action] = value


class ChangingFactors(LinearFactors):
    """A linear model whose θ is that of the phase that was last set.

    `sequence` is θ [phases, H or 1, d]. With `lists_means`, it also keeps r_h [H, S·A].
    """

    def __init__(self, fixed: LinearFactors, sequence: Floats, lists_means: bool) -> None:
        vars(self).update(vars(fixed) | {"theta": zeros(*fixed.theta.shape)})
        self.sequence = sequence
        self.means = zeros(self.horizon * lists_means, self.states * self.actions)
        self.pair_features = self.features.reshape(self.states * self.actions, -1)
        self.weights = zeros(self.theta.shape[1])  # scratch

    def set_phase(self, phase: int) -> None:
        theta = self.sequence[phase]
        for step in range(self.horizon):
            for j in range(self.dim):
                self.theta[step, j] = theta[min(step, len(theta) - 1), j]
        for step in range(len(self.means)):
            for pair in range(len(self.pair_features)):
                self.means[step, pair] = dot(self.pair_features[pair], self.theta[step])

    def back_up(self, step: int, values: Floats, q: Floats, is_paid: bool) -> None:
        """q ← φᵀψ_h V [S, A], and φᵀθ_h if that `is_paid`."""
        for j in range(self.dim):
            future = full_pack(0.0)
            for first in range(0, self.states, PACK):
                future = fma(load(self.psi, packed(step, first, j)), load(values, (first,)), future)
            self.weights[j] = is_paid * self.theta[step, j] + total(future)
        for pair in range(len(self.pair_features)):
            q.flat[pair] = dot(self.pair_features[pair], self.weights)


ChangingModel = ChangingOutcomes | ChangingFactors


class Optimum(Part):
    """Dynamic programming on a model's present rewards."""

    def __init__(self, model: ChangingModel) -> None:
        self.model = model
        self.values = zeros(model.scratch_size)  # V*_1. After the states come zeros, for the end.
        self.q = zeros(model.states, model.actions)  # scratch
        self.gaps = zeros(model.horizon, model.states, model.actions)  # V*_h − Q*_h

    def solve(self) -> None:
        """Work out V* at the first step, and every gap V*_h(x) − Q*_h(x, a)."""
        fill_array(self.values, 0.0)
        for step in range(self.model.horizon - 1, -1, -1):
            self.model.back_up(step, self.values, self.q, True)
            for state in range(self.model.states):
                best = -math.inf
                for action in range(unsigned(self.model.actions)):
                    best = max(best, self.q[state, action])
                self.values[state] = best
            self._write_gaps(self.gaps[step])

    def _write_gaps(self, gaps: Floats) -> None:
        for state in range(self.model.states):
            for action in range(self.model.actions):
                gap = self.values[state] - self.q[state, action]
                gaps[state, action] = gap if TIE * abs(self.values[state]) < gap < math.inf else 0.0
