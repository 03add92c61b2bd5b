"""Confidence widths: the poster's, and Bernstein's from the next value's variance."""

import math
from typing import Any

from ..arrays import zeros
from ..estimators.ensemble import Ensemble
from ..estimators.linear_dynamics import LinearDynamics
from ..estimators.outcome_dynamics import OutcomeDynamics
from ..estimators.protocols import Dynamics
from ..estimators.state_store import FIRST_SLOT
from ..estimators.transition_list import TransitionList
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.elementary import log
from ..simd.lanes import Lanes, full_pack, greater_bits, maximum, minimum, sqrt, where_greater
from ..simd.layout import PACK, by_item, packed, packs
from ..simd.memory import load, store
from ..state import Listing, Stored
from .clock import Clock
from .floors import Floors, root_log

# The weights of the terms for what has not been seen: any outcome, and the best one.
_RARE_EVENTS, _MISSED_BEST = 0.01, 3.0
# A pair is neglected with under this share of k visits, and starved with under this times √k / D.
# In a table of many pairs the share falls as 1/D, or nearly all of them would count as neglected.
_NEGLECTED, _STARVED, _MANY_PAIRS = 1 / 150, 3.0, 64


class Widths(Part):
    """How uncertain each pair's next value is. A bonus and the transitions' noise follow that.

    These are the poster's elliptical widths: ‖φ‖ in the norm of Λ_h⁻¹.
    """

    def measure(self, dynamics: Any, ensemble: Ensemble, step: int) -> None:
        """Called after a step's `fit_weights`, while `ensemble.values` holds V of the next."""

    def of(self, dynamics: Dynamics, step: int, slot: int, action: int) -> Lanes:
        """The widths at the pack of states from `slot` on."""
        return dynamics.store.norms(step, slot, action)

    def add_noise(self, dynamics: Any, ensemble: Ensemble, beta: float, floors: Floors) -> None:
        """Add to ζ a normal noise whose deviation at each pair is β_p times its width."""
        steps = dynamics.horizon // dynamics.groups
        for group in range(dynamics.groups):
            self.add_group_noise(dynamics, ensemble, group, beta * floors.on_steps(group, steps))

    def add_group_noise(self, dynamics: Any, ensemble: Ensemble, group: int, scale: float) -> None:
        dynamics.add_group_noise(ensemble, group, scale)


class _BernsteinWidths(Widths):
    """Widths that multiply ‖φ‖ by the next value's deviation.

    `total_bound` is B, and `caution` is `spread_factor` over β_p, which scales the floors.
    """

    def __init__(
        self, dynamics: Dynamics, total_bound: float, clock: Clock, caution: float
    ) -> None:
        self.horizon, self.total_bound = dynamics.horizon, total_bound
        self.episodes, self.growth, self.caution = clock.episodes, clock.growth, caution
        self.means = zeros(dynamics.store.slots)  # scratch: V, in the mean over the members

    def stepped_growth(self) -> float:
        """γ = ⌈g⌉/√g. Smooth growth would have each plan retry a few pairs, for a whole block."""
        return math.ceil(self.growth[0] ** 2) / self.growth[0]

    def factor(self, step: int, deviation: Any, norm: Any) -> Any:
        """The width is this times ‖φ‖: deviation + 0.01 γ min(B, steps left) ‖φ‖."""
        reach = _RARE_EVENTS * self.stepped_growth() * min(self.total_bound, self.horizon - step)
        return norm * reach + deviation

    def average_members(self, dynamics: Dynamics, ensemble: Ensemble, step: int) -> None:
        group, members = dynamics.store.group(step), ensemble.members
        for slot in dynamics.store.reached[group, : dynamics.store.reached_count[group]]:
            summed = 0.0
            for member in range(members if step < self.horizon - 1 else 0):
                summed += ensemble.values[slot, member]
            self.means[slot] = summed / members


class TableWidths(_BernsteinWidths):
    """Widths by each pair's variance of the next value, plus any reward of the outcome.

    A pair whose first few outcomes were all bad has no variance, and would never be tried again.
    So its deviation also counts how far it lies below the best outcome of any pair.

    Its floor is that of MOSS (Audibert and Bubeck 2009), which grows only at the pairs that have
    had few of the k episodes. So a wrong belief is tested again, at little cost to right ones.
    """

    def __init__(
        self, dynamics: OutcomeDynamics, total_bound: float, clock: Clock, caution: float
    ) -> None:
        super().__init__(dynamics, total_bound, clock, caution)
        self.store = dynamics.store
        self.moments = zeros(2, dynamics.weight_rows)  # scratch: each row's mean and variance
        self.deviations = zeros(self.horizon, packs(self.store.slots), dynamics.actions, PACK)

    def measure(self, dynamics: OutcomeDynamics, ensemble: Ensemble, step: int) -> None:
        self.average_members(dynamics, ensemble, step)
        reach = min(self.total_bound, self.horizon - step)
        best = self._find_moments(dynamics.listed)
        weight = _MISSED_BEST * self.stepped_growth()
        decade = 10.0 ** math.ceil(math.log10(self.episodes[0] + 1.0))  # k, in steps as γ is
        neglected = _NEGLECTED * decade * min(1.0, _MANY_PAIRS / dynamics.visits.size)
        starved = _STARVED * math.sqrt(decade) / dynamics.visits.size
        for first in range(0, dynamics.states, PACK):
            for action in range(dynamics.actions):
                row, slot = dynamics.rows[dynamics.pair(first, action)], FIRST_SLOT + first
                mean, visits = load(self.moments, (0, row)), load(dynamics.listed.masses, (row,))
                deviation = where_greater(visits, 0.0, sqrt(load(self.moments, (1, row))), 0.0)
                norm = where_greater(visits, 0.0, self.store.norms(step, slot, action), 0.0)
                missed = minimum(maximum(best - mean, 0.0), reach)
                # The second floor takes the largest deviation that a reward and V could have.
                least = deviation * _radius(neglected * norm * norm)
                least = maximum(least, (1.0 + missed) / 2 * _radius(starved * norm * norm))
                deviation = deviation + weight * norm * sqrt(norm) * missed
                deviation = maximum(deviation, self.caution / self.growth[0] * least)
                store(self.deviations, packed(step, slot, action), deviation)

    def _find_moments(self, listed: TransitionList) -> float:
        """Fill in `moments`, and return the largest value of any outcome."""
        best = -math.inf
        for row, mass in enumerate(listed.masses):
            if mass > 0.0:
                # Sums about one of the values hardly cancel.
                origin, summed, squares = self._value(listed, listed.firsts[row]), 0.0, 0.0
                for place in listed.of(row):
                    value = self._value(listed, place)
                    weighted, best = listed.counts[place] * (value - origin), max(best, value)
                    summed, squares = summed + weighted, squares + weighted * (value - origin)
                self.moments[0, row] = origin + summed / mass
                self.moments[1, row] = max(squares - summed * summed / mass, 0.0) / mass
        return best

    def _value(self, listed: TransitionList, place: Any) -> float:
        return self.means[listed.slots[place]] + listed.rewards[place]

    def of(self, dynamics: Dynamics, step: int, slot: int, action: int) -> Lanes:
        norms = self.store.norms(step, slot, action)
        return norms * self.factor(step, load(self.deviations, packed(step, slot, action)), norms)

    def add_group_noise(self, dynamics: Any, ensemble: Ensemble, group: int, scale: float) -> None:
        """Add noise by the last plan's variances. Tied steps share their mean."""
        steps = self.horizon // dynamics.groups
        for pair in range(dynamics.pairs):
            state, action = divmod(pair, dynamics.actions)
            variance = 0.0
            for step in range(group, group + steps):
                variance += self.deviations[packed(step, FIRST_SLOT + state, action)] ** 2
            norm = math.sqrt(self.store.variance[packed(group, FIRST_SLOT + state, action)])
            width = norm * self.factor(group, math.sqrt(variance / steps), norm)
            ensemble.add_pair_noise(group, pair, scale * width)

    def stored(self) -> Listing:
        yield "deviations", Stored(*by_item(self.deviations, self.store.used_slots()), least=0)


@kernel
def _radius(shortfall: Lanes) -> Lanes:
    """In standard errors, for pairs whose visits fall short by these factors."""
    if greater_bits(shortfall, 1.0):  # most packs have none, and need no logarithm
        return sqrt(2.0 * log(maximum(shortfall, 1.0)))
    return full_pack(0.0)


class PooledWidths(_BernsteinWidths):
    """Widths by the variance over all next states of a step, cut to what a true value's can be.

    The floor also counts V's span, as the states that are seldom reached add little variance.
    """

    def __init__(
        self, dynamics: LinearDynamics, total_bound: float, clock: Clock, caution: float
    ) -> None:
        super().__init__(dynamics, total_bound, clock, caution)
        self.deviations = zeros(self.horizon)

    def measure(self, dynamics: LinearDynamics, ensemble: Ensemble, step: int) -> None:
        self.average_members(dynamics, ensemble, step)
        group = dynamics.store.group(step)
        slots = dynamics.store.reached[group, : dynamics.store.reached_count[group]]
        arrivals, mean, variance = dynamics.arrivals[group], 0.0, 0.0
        mass = max(self._transitions(dynamics, group), 1.0)
        lowest, highest, steps_left = math.inf, -math.inf, self.horizon - 1 - step
        for slot in slots:
            mean += arrivals[slot] / mass * self.means[slot]
            lowest, highest = min(lowest, self.means[slot]), max(highest, self.means[slot])
        for slot in slots:
            variance += arrivals[slot] / mass * (self.means[slot] - mean) ** 2
        span = min(highest - lowest, steps_left, self.total_bound)
        deviation = min(math.sqrt(variance), steps_left / 2)
        least = self.caution * max(2.0 * deviation, span / 4) * root_log(self.episodes[0])
        self.deviations[step] = max(deviation, least / self.growth[0])

    def _transitions(self, dynamics: LinearDynamics, group: int) -> float:
        count = 0.0
        for slot in dynamics.store.reached[group, : dynamics.store.reached_count[group]]:
            count += dynamics.arrivals[group, slot]
        return count

    def of(self, dynamics: Dynamics, step: int, slot: int, action: int) -> Lanes:
        norms = dynamics.store.norms(step, slot, action)
        return norms * self.factor(step, self.deviations[step], norms)

    def add_group_noise(self, dynamics: Any, ensemble: Ensemble, group: int, scale: float) -> None:
        """Add noise, which is linear in φ, so its second term takes ‖φ‖² = d / (d + n)."""
        steps, variance = self.horizon // dynamics.groups, 0.0
        for step in range(group, group + steps):
            variance += self.deviations[step] ** 2
        norm = math.sqrt(dynamics.dim / (dynamics.dim + self._transitions(dynamics, group)))
        factor = self.factor(group, math.sqrt(variance / steps), norm)
        dynamics.add_group_noise(ensemble, group, scale * factor)

    def stored(self) -> Listing:
        yield "deviations", Stored(self.deviations, least=0)
