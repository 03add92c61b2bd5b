"""The true models: drawing a step, and evaluating a Markov policy exactly.

Evaluation runs forwards from x₁ on the distribution of the state, so it touches only the
actions played and, in a table, only the states reached.
"""

import numpy as np

from ..arrays import Bits, Floats, Ints
from ..exchange.episode import ENDED
from ..exchange.policies import Policy
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.elementary import dot
from ..simd.lanes import fma, full_block, load, store
from ..simd.layout import BLOCK, pad_last_axis, padded
from ..simd.streams import search, uniform

NEGLIGIBLE_MASS = 1e-200  # dropped before it becomes a slow denormal
ROUNDING = 1e-14


class OutcomeList(Part):
    """Row (layer·S + x)·A + a lists that pair's outcomes, all of positive probability.

    The arrays have an entry for each outcome, sorted by row, but `means` is [H or 1, S, A].
    """

    def __init__(
        self,
        horizon: int,
        rows: Ints,
        arrivals: Ints,
        probabilities: Floats,
        rewards: Floats,
        means: Floats,
    ) -> None:
        self.horizon = horizon
        self.layers, self.states, self.actions = means.shape
        self.scratch_size = self.states + 1
        self.row_starts = np.searchsorted(rows, np.arange(means.size + 1))
        self.arrivals = np.array(arrivals, np.int64)  # a state, ENDED or an `ending`
        self.next_states = np.maximum(self.arrivals, ENDED)
        self.probabilities = np.array(probabilities)
        self.rewards = np.array(rewards)
        self.means = np.array(means)
        # Summing each row on its own keeps its small probabilities exact in a long list.
        self.cumulative = np.array(probabilities)
        lengths = np.diff(self.row_starts)
        for place in range(1, lengths.max()):
            later = self.row_starts[:-1][lengths > place] + place
            self.cumulative[later] += self.cumulative[later - 1]

    def row(self, step: int, state: int, action: int) -> int:
        return (min(step, self.layers - 1) * self.states + state) * self.actions + action

    def mean_reward(self, step: int, state: int, action: int) -> float:
        return self.means[min(step, self.layers - 1), state, action]

    def draw_step(self, step: int, state: int, action: int, stream: Bits) -> tuple[int, float]:
        """The next state, and the reward before noise."""
        return self.pick_step(step, state, action, uniform(stream))

    def pick_step(self, step: int, state: int, action: int, point: float) -> tuple[int, float]:
        row = self.row(step, state, action)
        first, stop = self.row_starts[row], self.row_starts[row + 1]
        outcome = search(self.cumulative, first, stop, point)
        return self.arrivals[outcome], self.rewards[outcome]

    def evaluate(self, policy: Policy, start: int, masses: Floats) -> float:
        """V^π(x₁). `masses` is scratch, in whose last column episodes end."""
        fill_array(masses, 0.0)
        masses[0, start] = 1.0
        value = 0.0
        for step in range(self.horizon):
            now, later = step % 2, 1 - step % 2
            for state in range(self.states):
                state_mass, masses[now, state] = masses[now, state], 0.0
                if state_mass < NEGLIGIBLE_MASS:
                    continue
                first, stop = policy.support(step, state, 0)
                for action in range(first, stop):
                    mass = state_mass * policy.probability(step, state, action)
                    if mass == 0.0:
                        continue
                    value += mass * self.mean_reward(step, state, action)
                    row = self.row(step, state, action)
                    for outcome in range(self.row_starts[row], self.row_starts[row + 1]):
                        next_state = self.next_states[outcome]
                        masses[later, next_state] += mass * self.probabilities[outcome]
        return value


class LinearFactors(Part):
    """P = φᵀψ and r = φᵀθ, from φ [S, A, d], ψ [H, d, S] and θ [H, d]. No S×S matrix is formed."""

    def __init__(self, features: Floats, psi: Floats, theta: Floats) -> None:
        self.states, self.actions, self.dim = features.shape
        self.horizon = len(psi)
        self.scratch_size = padded(max(self.states, self.dim))
        self.features = pad_last_axis(features)
        self.psi = pad_last_axis(psi)
        self.theta = pad_last_axis(theta)
        # Summed over the next states up to each one [H, S, d].
        self.cumulative_psi = pad_last_axis(psi.cumsum(axis=2).transpose(0, 2, 1))

    def mean_reward(self, step: int, state: int, action: int) -> float:
        return dot(self.features[state, action], self.theta[step])

    def draw_step(self, step: int, state: int, action: int, stream: Bits) -> tuple[int, float]:
        next_state = self.pick_state(step, state, action, uniform(stream))
        return next_state, self.mean_reward(step, state, action)

    def pick_state(self, step: int, state: int, action: int, point: float) -> int:
        features, states = self.features[state, action], self.states
        next_state, candidates = 0, states
        while candidates > 1:
            half = candidates >> 1
            is_past = dot(features, self.cumulative_psi[step, next_state + half - 1]) <= point
            next_state += half * is_past
            candidates -= half
        # Rounding can leave a sliver of the cumulative sum on a state of probability 0.
        for _ in range(states):
            if _is_possible(features, self.psi[step], next_state):
                break
            next_state = (next_state + 1) % states
        return next_state

    def evaluate(self, policy: Policy, start: int, masses: Floats) -> float:
        """V^π(x₁) = Σ_h E[φ]ᵀθ_h. `masses` is scratch."""
        mass, mean_features = masses[0], masses[1]
        horizon, dim = self.horizon, self.dim
        mass[start] = 1.0
        value, first_state, stop_state = 0.0, start, start + 1
        for step in range(horizon):
            for j in range(0, dim, BLOCK):
                mean = full_block(0.0)
                for state in range(first_state, stop_state):
                    played = full_block(0.0)
                    first, stop = policy.support(step, state, 0)
                    for action in range(first, stop):
                        probability = policy.probability(step, state, action)
                        played = fma(load(self.features, (state, action, j)), probability, played)
                    mean = fma(played, mass[state], mean)
                store(mean_features, (j,), mean)
            value += dot(self.theta[step], mean_features)
            first_state, stop_state = 0, self.states
            for state in range(0, stop_state if step < horizon - 1 else 0, BLOCK):
                arriving = full_block(0.0)
                for j in range(dim):
                    arriving = fma(load(self.psi, (step, j, state)), mean_features[j], arriving)
                store(mass, (state,), arriving)
        return value


@kernel
def _is_possible(features: Floats, psi: Floats, next_state: int) -> bool:
    """Whether φᵀψ(x′) is positive by more than signed terms can cancel to."""
    probability = magnitude = 0.0
    for j in range(len(psi)):
        probability += features[j] * psi[j, next_state]
        magnitude += abs(features[j] * psi[j, next_state])
    return probability > ROUNDING * magnitude


TrueModel = OutcomeList | LinearFactors
