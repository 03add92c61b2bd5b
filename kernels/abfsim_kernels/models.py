"""The true models: drawing a step, and evaluating a Markov policy exactly.

Evaluation runs forwards from x₁ on the distribution of the state, so it touches only the
actions played and, in a table, only the states reached.
"""

from typing import NamedTuple

from .arrays import BLOCK, Bits, Floats, Ints
from .compiling import kernel, part
from .copying import fill_array
from .elementary import dot
from .lanes import fma, full_block, load, store
from .policies import Policy
from .streams import search, uniform

_NEGLIGIBLE_MASS = 1e-200  # dropped before it becomes a slow denormal
_ROUNDING = 1e-14


@part
class OutcomeTable(NamedTuple):
    """Row (layer·S + x)·A + a lists that pair's outcomes, all of positive probability."""

    row_starts: Ints  # [rows + 1]
    next_states: Ints  # or ENDED [outcome]
    probabilities: Floats  # [outcome]
    cumulative: Floats  # within each row [outcome]
    rewards: Floats  # [outcome]
    means: Floats  # [H or 1, S, A]
    horizon: int

    def mean_reward(self, step: int, state: int, action: int) -> float:
        return self.means[min(step, len(self.means) - 1), state, action]

    def draw_step(self, step: int, state: int, action: int, stream: Bits) -> tuple[int, float]:
        """The next state, and the reward before noise."""
        row = _row(self.means, step, state, action)
        first, stop = self.row_starts[row], self.row_starts[row + 1]
        outcome = search(self.cumulative, first, stop, uniform(stream))
        return self.next_states[outcome], self.rewards[outcome]

    def evaluate(self, policy: Policy, start: int, masses: Floats) -> float:
        """V^π(x₁). `masses` is scratch [2, more than S]; ended episodes go to its last column."""
        fill_array(masses, 0.0)
        masses[0, start] = 1.0
        value = 0.0
        for step in range(self.horizon):
            now, later = step % 2, 1 - step % 2
            for state in range(self.means.shape[1]):
                state_mass, masses[now, state] = masses[now, state], 0.0
                if state_mass < _NEGLIGIBLE_MASS:
                    continue
                first, stop = policy.support(step, state, 0)
                for action in range(first, stop):
                    mass = state_mass * policy.probability(step, state, action)
                    if mass == 0.0:
                        continue
                    value += mass * self.mean_reward(step, state, action)
                    row = _row(self.means, step, state, action)
                    for outcome in range(self.row_starts[row], self.row_starts[row + 1]):
                        next_state = self.next_states[outcome]
                        masses[later, next_state] += mass * self.probabilities[outcome]
        return value


@kernel
def _row(means: Floats, step: int, state: int, action: int) -> int:
    layers, states, actions = means.shape
    return (min(step, layers - 1) * states + state) * actions + action


@part
class LinearFactors(NamedTuple):
    """P = φᵀψ and r = φᵀθ. No S×S matrix is formed."""

    features: Floats  # [S, A, d padded]
    psi: Floats  # [H, d, S padded]
    cumulative_psi: Floats  # summed over the next states up to each one [H, S, d padded]
    theta: Floats  # [H, d padded]

    def mean_reward(self, step: int, state: int, action: int) -> float:
        return dot(self.features[state, action], self.theta[step])

    def draw_step(self, step: int, state: int, action: int, stream: Bits) -> tuple[int, float]:
        features, point = self.features[state, action], uniform(stream)
        states = len(self.features)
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
        return next_state, self.mean_reward(step, state, action)

    def evaluate(self, policy: Policy, start: int, masses: Floats) -> float:
        """V^π(x₁) = Σ_h E[φ]ᵀθ_h. `masses` is scratch [2, at least S and d, padded]."""
        mass, mean_features = masses[0], masses[1]
        horizon, dim, _ = self.psi.shape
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
            first_state, stop_state = 0, len(self.features)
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
    return probability > _ROUNDING * magnitude


Model = OutcomeTable | LinearFactors
