"""A true model as blocks of episodes need it: all outcomes of a step, and tables to draw one.

Both classes take the gaps V*_h(x) − Q*_h(x, a) as [H, S, A], and the fewest episodes at (h, x)
that are worth keeping together as [H, S].
"""

import numpy as np

from ..arrays import Floats, Ints
from ..exchange.policies import Policy
from ..jit.parts import Part
from ..simd.aliases import alias_tables
from ..simd.lanes import full_pack, maximum, where_greater
from ..simd.layout import PACK, STACK, by_item, packed, padded, unsigned
from ..simd.memory import load, store
from .models import NEGLIGIBLE_MASS, ROUNDING, LinearFactors, OutcomeList

_MOST_LISTED_TRANSITIONS = 2**17  # beyond this, the tables would leave the cache


class TableBranches(Part):
    """A table as a block needs it. A pair's outcomes are those that the table lists."""

    def __init__(self, model: OutcomeList, gaps: Floats, fewest_together: Ints) -> None:
        self.model, self.gaps, self.fewest_together = model, gaps, fewest_together
        lengths = np.diff(model.row_starts)
        self.most_outcomes = int(lengths.max())
        firsts = model.rewards[np.repeat(model.row_starts[:-1], lengths)]
        self.reward_needs_outcome = bool((model.rewards != firsts).any())
        self.names_endings = bool((model.arrivals != model.next_states).any())

    def mean_reward(self, step: int, state: int, action: int) -> float:
        return self.model.mean_reward(step, state, action)

    def write_masses(self, step: int, state: int, action: int, masses: Floats) -> int:
        """The probability of each outcome. Returns how many there are."""
        row, starts = self.model.row(step, state, action), self.model.row_starts
        for outcome in range(starts[row + 1] - starts[row]):
            masses[outcome] = self.model.probabilities[starts[row] + outcome]
        return starts[row + 1] - starts[row]

    def outcome(self, step: int, state: int, action: int, outcome: int) -> tuple[int, float]:
        """Where one of a pair's outcomes leads, and what it pays."""
        place = self.model.row_starts[self.model.row(step, state, action)] + outcome
        return self.model.arrivals[place], self.model.rewards[place]

    def expected_gap(self, policy: Policy, masses: Floats) -> float:
        """V* − V^π = Σ_h E[gap], from the start distribution in `masses[0]`."""
        return self.model.expected_sum(policy, self.gaps, masses)


class FactorBranches(Part):
    """A linear model as a block needs it, with the fastest way to draw x′ that fits the cache.

    A small model has an alias table of x′ for each pair. In a larger one with nonnegative factors,
    φ picks a row of ψ and that row picks x′. Otherwise x′ is found by bisection.
    """

    def __init__(self, model: LinearFactors, gaps: Floats, fewest_together: Ints) -> None:
        self.model, self.gaps, self.fewest_together = model, gaps, fewest_together
        self.most_outcomes, self.reward_needs_outcome = padded(model.states), False
        self.actions, self.names_endings = model.actions, False
        features = model.features[..., : model.dim].reshape(-1, model.dim)
        view, index = by_item(model.psi, np.arange(model.states))
        psi = np.ascontiguousarray(view[index].swapaxes(1, 2))
        self.means = np.ascontiguousarray(model.theta[:, : model.dim] @ features.T)
        by_pair, by_row = np.empty((0, 0, 1)), psi[:0]
        if len(psi) * len(features) * model.states <= _MOST_LISTED_TRANSITIONS:
            by_pair = features @ psi
            by_pair *= by_pair > ROUNDING * (np.abs(features) @ np.abs(psi))
        elif (features >= 0).all() and (psi >= 0).all():
            masses = psi.sum(axis=2)
            is_shared = np.allclose(masses, masses[:1], rtol=ROUNDING, atol=0)
            by_pair, by_row = features * masses[: 1 if is_shared else None, None], psi
        self.by_pair, self.by_row = alias_tables(by_pair), alias_tables(by_row)

    def mean_reward(self, step: int, state: int, action: int) -> float:
        return self.means[step, unsigned(state * self.actions + action)]

    def write_masses(self, step: int, state: int, action: int, masses: Floats) -> int:
        """Write φᵀψ_h into `masses` [S], and return S."""
        model = self.model
        for first in range(0, model.states, PACK):
            mass = magnitude = full_pack(0.0)
            for j in range(model.dim):
                term = load(model.psi, packed(step, first, j)) * model.features[state, action, j]
                mass, magnitude = mass + term, magnitude + maximum(term, 0.0 - term)
            # What signed terms have cancelled to is no probability.
            store(masses, (first,), where_greater(mass, ROUNDING * magnitude, mass, 0.0))
        return model.states

    def outcome(self, step: int, state: int, action: int, outcome: int) -> tuple[int, float]:
        return outcome, self.mean_reward(step, state, action)

    def expected_gap(self, policy: Policy, masses: Floats) -> float:
        """V* − V^π = Σ_h E[gap], from the start distribution in `masses[0]`."""
        model, mass, mean_features, summed = self.model, masses[0], masses[1], 0.0
        for step in range(model.horizon):
            for state in range(model.states):
                first, stop = policy.support(step, state, 0)
                for action in range(first, stop):
                    played = mass[state] * policy.probability(step, state, action)
                    summed += played * self.gaps[step, state, action]
            model.average_features(policy, step, range(model.states), masses)
            for state in range(0, model.states, STACK):
                arriving = model.arriving(step, state, mean_features)
                store(mass, (state,), where_greater(arriving, NEGLIGIBLE_MASS, arriving, 0.0))
        return summed


Branches = TableBranches | FactorBranches
