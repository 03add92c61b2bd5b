"""The true models: drawing a step, and evaluating a Markov policy exactly.

Evaluation runs forwards from x₁ on the distribution of the state, so it touches only the
actions played and, in a table, only the states reached.
"""

import numpy as np

from ..arrays import Bits, Floats, Ints, zeros
from ..exchange.episode import ENDED
from ..exchange.policies import Policy
from ..jit.compiling import inlined, kernel
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.elementary import dot
from ..simd.lanes import Lanes, fma, full_pack, full_stack, greater_bits, lowest_bit
from ..simd.layout import (
    PACK,
    STACK,
    pack_of,
    pack_start,
    packed,
    packs,
    pad_last_axis,
    padded,
    place_of,
    set_items,
    unsigned,
)
from ..simd.matrices import add_multiple
from ..simd.memory import load, load_stack, store
from ..simd.streams import search, uniform

NEGLIGIBLE_MASS = 1e-200  # dropped before it becomes a slow denormal
ROUNDING = 1e-14


class OutcomeList(Part):
    """A true table, as a sparse list of the outcomes that have positive probability.

    Row (layer·S + x)·A + a lists one pair's outcomes, where the layer is the step, or 0 in a
    stationary table. `rows`, `arrivals`, `probabilities` and `rewards` have an entry for each
    outcome, sorted by row. `means` [H or 1, S, A] has the pairs' mean rewards.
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
        is_gap = (np.diff(self.next_states) != 1) & (np.diff(rows) == 0) | (
            self.next_states[:-1] < 0
        )
        self.is_dense = (np.bincount(rows[:-1], is_gap, means.size) == 0) & (lengths >= PACK)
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
        """The arrival and the mean reward of the outcome on which a uniform `point` falls."""
        row = self.row(step, state, action)
        first, stop = self.row_starts[row], self.row_starts[row + 1]
        outcome = search(self.cumulative, first, stop, point)
        return self.arrivals[outcome], self.rewards[outcome]

    def evaluate(self, policy: Policy, start: int, masses: Floats) -> float:
        """V^π(x₁). `masses` is scratch, in whose last column episodes end."""
        fill_array(masses, 0.0)
        masses[0, start] = 1.0
        return self.expected_sum(policy, self.means, masses)

    def expected_sum(self, policy: Policy, terms: Floats, masses: Floats) -> float:
        """Σ_h E[terms_h(x, a)] from the start `masses[0]`, with `masses[1]` at 0."""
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
                    value += mass * terms[min(step, len(terms) - 1), state, action]
                    self._spread(self.row(step, state, action), mass, masses[later])
        return value

    @inlined
    def _spread(self, row: int, mass: float, masses: Floats) -> None:
        """Add a pair's mass to its next states. Where those follow one another, it uses vectors."""
        first, stop = self.row_starts[row], self.row_starts[row + 1]
        if self.is_dense[row]:
            whole = pack_start(stop - first)
            add_multiple(masses[self.next_states[first] :], mass, self.probabilities[first:], whole)
            first += whole
        for outcome in range(unsigned(first), unsigned(stop)):
            masses[self.next_states[outcome]] += mass * self.probabilities[outcome]


class LinearFactors(Part):
    """P = φᵀψ and r = φᵀθ, from φ [S, A, d], ψ [H, d, S] and θ [H, d]. No S×S matrix is formed."""

    def __init__(self, features: Floats, psi: Floats, theta: Floats) -> None:
        self.states, self.actions, self.dim = features.shape
        self.horizon = len(psi)
        self.scratch_size = padded(max(self.states + STACK, self.dim))
        self.features = pad_last_axis(features)
        self.theta = pad_last_axis(theta)
        self.psi = zeros(self.horizon, packs(self.states + STACK), self.dim, PACK)
        set_items(self.psi, np.arange(self.states), psi.swapaxes(1, 2))
        self.cumulative_psi, self.level_starts = _search_tree(psi.cumsum(axis=2).swapaxes(1, 2))

    def mean_reward(self, step: int, state: int, action: int) -> float:
        return dot(self.features[state, action], self.theta[step])

    def draw_step(self, step: int, state: int, action: int, stream: Bits) -> tuple[int, float]:
        next_state = self.pick_state(step, state, action, uniform(stream))
        return next_state, self.mean_reward(step, state, action)

    def pick_state(self, step: int, state: int, action: int, point: float) -> int:
        """The next state on which a uniform `point` falls.

        It searches a tree of ψ's cumulative sums, so it costs d · log S in place of d · S.
        """
        features, states = self.features[state, action], self.states
        next_state = 0
        for level in range(len(self.level_starts) - 1):
            first, stop = self.level_starts[level], self.level_starts[level + 1]
            cumulative, pack = full_pack(0.0), min(first + next_state, stop - 1)
            for j in range(self.dim):
                cumulative = fma(
                    load(self.cumulative_psi, (step, pack, j, 0)), features[j], cumulative
                )
            is_beyond = greater_bits(cumulative, point) | 1 << PACK - 1
            next_state = (pack - first) * PACK + lowest_bit(is_beyond)
        next_state = min(next_state, states - 1)
        # Rounding can leave a sliver of the cumulative sum on a state of probability 0.
        for _ in range(states):
            if _is_possible(features, self.psi[step, pack_of(next_state)], place_of(next_state)):
                break
            next_state = (next_state + 1) % states
        return next_state

    def evaluate(self, policy: Policy, start: int, masses: Floats) -> float:
        """V^π(x₁) = Σ_h E[φ]ᵀθ_h. `masses` is scratch."""
        mass, mean_features = masses[0], masses[1]
        mass[start] = 1.0
        value, states = 0.0, range(start, start + 1)
        for step in range(self.horizon):
            self.average_features(policy, step, states, masses)
            value += dot(self.theta[step], mean_features)
            states = range(self.states)
            if step < self.horizon - 1:
                for state in range(0, self.states, STACK):
                    store(mass, (state,), self.arriving(step, state, mean_features))
        return value

    def average_features(self, policy: Policy, step: int, states: range, masses: Floats) -> None:
        """`masses[1]` ← E[φ], for states that have the masses `masses[0]`."""
        features, mass = self.features, masses[0]
        for j in range(0, self.dim, PACK):
            mean = second = third = full_pack(0.0)  # in turns, so none waits for its last term
            for state in states:
                played = full_pack(0.0)
                first, stop = policy.support(step, state, 0)
                for action in range(first, stop):
                    probability = policy.probability(step, state, action)
                    played = fma(load(features, (state, action, j)), probability, played)
                mean, second, third = second, third, fma(played, mass[unsigned(state)], mean)
            store(masses, (1, j), mean + second + third)

    def arriving(self, step: int, first: int, mean_features: Floats) -> Lanes:
        """E[φ]ᵀψ(x′), for the stack of states from `first` on."""
        masses = full_stack(0.0)
        for j in range(self.dim):
            masses = fma(load_stack(self.psi, packed(step, first, j)), mean_features[j], masses)
        return masses


def _search_tree(cumulative: Floats) -> tuple[Floats, Ints]:
    """A packed array of levels over sums [H, S, d], and the pack at which each level starts.

    The last level is the sums themselves. Each earlier one has the last item of every pack of
    the next, and the first is one pack.
    """
    levels = [cumulative]
    while (count := levels[0].shape[1]) > PACK:
        levels.insert(
            0, levels[0][:, np.minimum(np.arange(PACK, padded(count) + 1, PACK), count) - 1]
        )
    starts = np.cumsum([0, *(packs(level.shape[1]) for level in levels)])
    tree = zeros(len(cumulative), starts[-1], cumulative.shape[2], PACK)
    for start, level in zip(starts, levels, strict=False):
        set_items(tree, start * PACK + np.arange(level.shape[1]), level)
    return tree, starts


@kernel
def _is_possible(features: Floats, psi: Floats, place: int) -> bool:
    """Whether φᵀψ(x′) is positive by more than signed terms can cancel to."""
    probability = magnitude = 0.0
    for j in range(len(psi)):
        probability += features[j] * psi[j, place]
        magnitude += abs(features[j] * psi[j, place])
    return probability > ROUNDING * magnitude


TrueModel = OutcomeList | LinearFactors
