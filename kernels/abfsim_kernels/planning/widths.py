"""Confidence widths: the poster's, and a table's from what followed each pair."""

import math

from ..arrays import zeros
from ..estimators.ensemble import Ensemble
from ..estimators.outcome_dynamics import OutcomeDynamics
from ..estimators.protocols import Dynamics
from ..estimators.rewards import Rewards
from ..estimators.state_store import FIRST_SLOT
from ..estimators.transition_list import TransitionList
from ..jit.parts import Part
from ..simd.elementary import log
from ..simd.lanes import Lanes, maximum, minimum, sqrt, where_greater
from ..simd.layout import PACK, by_item, packed, packs
from ..simd.memory import load, store
from ..state import Listing, Stored

_BELOW_ANY_VALUE = -1e300  # and finite, since it is multiplied by 0
# An ensemble's best draw for one pair is about this far out. The best over thousands of pairs would
# be twice as far, and a large table would then never stop exploring.
_FARTHEST_DRAW = 2.0


class Widths(Part):
    """How uncertain each pair's next value is. A bonus and the transitions' noise follow that.

    These are the poster's elliptical widths: ‖φ‖ in the norm of Λ_h⁻¹.
    """

    def measure(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble, step: int) -> None:
        """Called after a step's `fit_weights`, while `ensemble.values` holds V of the next."""

    def of(self, dynamics: Dynamics, step: int, slot: int, action: int) -> Lanes:
        """The widths at the pack of states from `slot` on."""
        return dynamics.store.norms(step, slot, action)

    def add_group_noise(
        self, dynamics: Dynamics, ensemble: Ensemble, group: int, scale: float
    ) -> None:
        """Add to a group's ζ a normal noise whose deviation is `scale` times each pair's width."""
        dynamics.add_group_noise(ensemble, group, scale)


class TableWidths(Widths):
    """The widths of a table under `preset=auto`, which follow what each pair has led to.

    Let a pair have n visits, when J pairs have been tried in T steps. Its width is

        max(√(2 (s² ℓ + ν ℓ′)/n), Δ ℓ/(n + ℓ), U ℓ′/(n + ℓ′))
        ℓ = max(0, ln(T/(Jn)))      ℓ′ = ln(1 + √T/(Jn))

    s² is the variance of its outcomes' values, and ν is a step's share of the totals' variance. Δ
    is how far the outcomes' mean lies below the best outcome of any pair, for a pair whose first
    outcomes were all bad. U is how far it lies below the top reward at every step left, and at
    least ½, for a reward or state that no pair has shown. A pair that stays neglected thus comes to
    look untried, and so no bad luck lasts for ever.

    The level ℓ is that of MOSS (Audibert and Bubeck 2009): it is 0 for a pair with its share of the
    visits. An untried pair has no width, since the dynamics give it the highest value.
    """

    def __init__(self, dynamics: OutcomeDynamics, total_bound: float, segments: int) -> None:
        self.horizon, self.total_bound, self.store = dynamics.horizon, total_bound, dynamics.store
        self.step_share = segments / self.horizon
        self.widths = zeros(self.horizon, packs(self.store.slots), dynamics.actions, PACK)
        self.drawn = dynamics.noise_scales  # the widths when the noise was drawn [H, S·A]
        self.values = zeros(self.store.slots)  # scratch: V, in the mean over the members
        # Scratch, by the weights' row: its mean and s², and the factors on s², Δ, U and ν.
        self.moments, self.terms = zeros(2, dynamics.weight_rows), zeros(4, dynamics.weight_rows)

    def measure(
        self,
        rewards: Rewards,
        dynamics: OutcomeDynamics,  # type: ignore[override]
        ensemble: Ensemble,
        step: int,
    ) -> None:
        """Work out this step's `widths` [H, S, A], from the next step's values."""
        if step == self.horizon - 1 or dynamics.groups > 1:
            self._find_terms(dynamics, dynamics.store.group(step))
        self._average_members(dynamics, ensemble, step)
        best = self._find_moments(dynamics.listed)
        most_missed = min(self.total_bound, self.horizon - step)
        untried = dynamics.top_reward * (self.horizon - step)
        noise = self.step_share * rewards.noise_variance()
        for first in range(0, dynamics.states, PACK):
            for action in range(dynamics.actions):
                row = dynamics.rows[dynamics.pair(first, action)]
                mean = load(self.moments, (0, row))
                missed = minimum(best - mean, most_missed)
                unseen = maximum(minimum(untried - mean, most_missed), 0.5)
                of_outcomes = load(self.moments, (1, row)) * load(self.terms, (0, row))
                width = sqrt(of_outcomes + load(self.terms, (3, row)) * noise)
                width = maximum(width, missed * load(self.terms, (1, row)))
                width = maximum(width, unseen * load(self.terms, (2, row)))
                store(self.widths, packed(step, FIRST_SLOT + first, action), width)

    def _find_terms(self, dynamics: OutcomeDynamics, group: int) -> None:
        """`terms` ← 2ℓ/n, ℓ/(n + ℓ), ℓ′/(n + ℓ′) and 2ℓ′/n, which tied steps share."""
        steps, tried = 0.0, 0
        for pair, visits in enumerate(dynamics.visits[group]):
            self.terms[0, dynamics.rows[pair]] = visits
            steps, tried = steps + visits, tried + (visits > 0.0)
        for row in range(0, dynamics.weight_rows, PACK):
            visits = load(self.terms, (0, row))
            n = maximum(visits, 1.0)
            share = where_greater(visits, 0.0, 1.0 / (n * max(tried, 1)), 0.0)
            level = log(maximum(share * steps, 1.0))
            rare_level = log(share * math.sqrt(steps) + 1.0)
            store(self.terms, (0, row), 2.0 * level / n)
            store(self.terms, (1, row), level / (n + level))
            store(self.terms, (2, row), rare_level / (n + rare_level))
            store(self.terms, (3, row), 2.0 * rare_level / n)

    def _average_members(self, dynamics: Dynamics, ensemble: Ensemble, step: int) -> None:
        """Write the members' mean V of each next state seen into `values`. After step H it is 0."""
        group, members = dynamics.store.group(step), ensemble.members
        for slot in dynamics.store.reached[group, : dynamics.store.reached_count[group]]:
            summed = 0.0
            if step < self.horizon - 1:
                for member in range(members):
                    summed += ensemble.values[slot, member]
            self.values[slot] = summed / members

    def _find_moments(self, listed: TransitionList) -> float:
        """Fill in `moments`, and return the largest value of any outcome."""
        best = _BELOW_ANY_VALUE
        for row, mass in enumerate(listed.masses):
            mean, variance = -_BELOW_ANY_VALUE, 0.0  # a pair with no known outcome misses nothing
            if mass > 0.0:
                # Sums about one of the values hardly cancel.
                origin, summed, squares = self._value(listed, listed.firsts[row]), 0.0, 0.0
                for place in listed.of(row):
                    value = self._value(listed, place)
                    weighted, best = listed.counts[place] * (value - origin), max(best, value)
                    summed, squares = summed + weighted, squares + weighted * (value - origin)
                mean = origin + summed / mass
                variance = max(squares - summed * summed / mass, 0.0) / mass
            self.moments[0, row], self.moments[1, row] = mean, variance
        return best

    def _value(self, listed: TransitionList, place: int) -> float:
        return self.values[listed.slots[place]] + listed.rewards[place]

    def of(self, dynamics: Dynamics, step: int, slot: int, action: int) -> Lanes:
        return load(self.widths, packed(step, slot, action))

    def add_group_noise(
        self, dynamics: Dynamics, ensemble: Ensemble, group: int, scale: float
    ) -> None:
        """Add noise by the last plan's widths. Tied steps share a draw, each at its own width."""
        for pair in range(dynamics.states * dynamics.actions):
            state, action = divmod(pair, dynamics.actions)
            for step in range(group, group + self.horizon // dynamics.groups):
                self.drawn[step, pair] = self.widths[packed(step, FIRST_SLOT + state, action)]
            ensemble.add_pair_noise(group, pair, scale, _FARTHEST_DRAW)

    def stored(self) -> Listing:
        yield "widths", Stored(*by_item(self.widths, self.store.used_slots()), least=0)
        yield "drawn", Stored(self.drawn, least=0)
