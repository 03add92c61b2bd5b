"""Each state's best action at the ellipsoid's centre, and how safe its lead is."""

import math
from statistics import NormalDist

import numpy as np

from ..arrays import Ints, integers, zeros
from ..estimators.ensemble import At
from ..estimators.linear_dynamics import LinearDynamics
from ..estimators.state_store import FIRST_SLOT
from ..jit.parts import Part
from ..planning.greedy import GreedyBackup
from ..planning.weights import MemberWeights, PlayedWeights
from ..simd.lanes import (
    Lanes,
    as_integers,
    fma,
    full_pack,
    greater_bits,
    maximum,
    minimum,
    sqrt,
    where_greater,
)
from ..simd.layout import PACK, by_item, packed, packs, padded
from ..simd.memory import gather, load, store
from ..state import Listing, Stored
from .ellipsoids import Ellipsoids

# The farthest that a member may lie, over the distance that the farthest usually has.
ROOM = 2.0
_BONUS_ROUNDING = 1e-9


class Leaders(Part):
    """The leaders a*. For a member at z, Q(x, a) − Q(x, a*) ≤ yᵀz − m, where

        y = Lᵀ(φ(x, a) − φ(x, a*)),
        m = Q(x, a*) − Q(x, a) at the centre, with the bonus of a* at its floor.

    So only a member farther out than the *safe radius* m/‖y‖ can prefer a. The bonus of a needs no
    limit, since no bonus grows while the leaders stay.
    """

    def __init__(
        self, backup: GreedyBackup, dynamics: LinearDynamics, ellipsoids: Ellipsoids, actions: Ints
    ) -> None:
        horizon, self.states, self.dim = dynamics.horizon, dynamics.states, dynamics.dim
        self.ellipsoids, self.actions, room = ellipsoids, actions, padded(self.states)
        self.backup, self.dynamics, self.bonus = backup, dynamics, backup.bonus
        self.farthest = ROOM * _usual_radius(self.dim, ellipsoids.members)
        self.safe_radii = zeros(horizon, packs(room), dynamics.actions, PACK)
        self.radii = zeros(horizon)  # within which no value meets the clip; at most `farthest`
        self.floors, self.variance_places = zeros(horizon, room), integers(horizon, room)
        self.bonuses = zeros(room)  # the leaders', from the last `distance`
        self.direction = zeros(self.dim, PACK)  # y/‖y‖, from `whiten`
        self.centre = PlayedWeights(dynamics)  # scratch, as are the rest
        self.leading, self.q = zeros(self.dim, PACK), zeros(dynamics.actions, PACK)
        self.clearances = zeros(PACK)

    def distance(self, weights: MemberWeights, step: int) -> float:
        """The distance of the farthest member, or ∞ if the safe radii do not cover this plan."""
        shortfall = full_pack(0.0)
        for first in range(0, self.states, PACK):
            variances = gather(
                self.dynamics.store.variance, load(self.variance_places, (step, first))
            )
            bonus = self.bonus.of(step, sqrt(variances))
            store(self.bonuses, (first,), bonus)
            shortfall = maximum(load(self.floors, (step, first)) - bonus, shortfall)
        distance = self.ellipsoids.distance(step, weights, 1.0)
        is_covered = distance < self.radii[step] and not greater_bits(shortfall, 0.0)
        return distance if is_covered else math.inf

    def choose(self, step: int, kept_share: float) -> None:
        """Choose the leaders at the ellipsoid's centre. A floor is `kept_share` of the bonus."""
        rounding, never = self.ellipsoids.rounding(step, self.farthest), 2.0 * self.farthest
        self.centre.copy_member(self.ellipsoids.centres, 0, range(step, step + 1))
        (low, high), clearance = self.backup.clip.limits(step), math.inf
        for first in range(0, self.states, PACK):
            leader, best, bonus = self._find_best(At(step, FIRST_SLOT + first, 0))
            store(self.actions, (step, first), as_integers(leader))
            store(self.floors, (step, first), bonus * kept_share)
            self.read_features(step, first)
            worst = best - bonus * (1.0 - kept_share + _BONUS_ROUNDING) - rounding
            for action in range(self.dynamics.actions):
                q = load(self.q, (action, 0))
                margin = worst - q - maximum(q, 0.0) * _BONUS_ROUNDING
                margin = where_greater((leader - action) * (leader - action), 0.0, margin, math.inf)
                radius = maximum(margin / self.whiten(step, first, action), -never)
                store(self.safe_radii, packed(step, first, action), minimum(radius, never))
            store(self.clearances, (0,), minimum(worst - low, high - best - rounding))
            for place in range(min(PACK, self.states - first)):
                clearance = min(clearance, self.clearances[place])
        self.radii[step] = min(max(clearance, 0.0) / self._longest_reach(step), self.farthest)

    def _find_best(self, at: At) -> tuple[Lanes, Lanes, Lanes]:
        """The leaders of a pack of states, with their Q and bonus. Fills in `q`."""
        leader, best, bonus = full_pack(0.0), full_pack(-math.inf), full_pack(0.0)
        self.backup.prepare(self.dynamics, at.step, at.slot)
        for action in range(self.dynamics.actions):
            q = self.backup.q(self.dynamics, self.centre, at, action)
            store(self.q, (action, 0), q)
            leader = where_greater(q, best, action, leader)
            bonus = where_greater(q, best, load(self.backup.bonuses, (action, 0)), bonus)
            best = maximum(q, best)
        return leader, best, bonus

    def read_features(self, step: int, first: int) -> None:
        """Take in the leaders' features for `whiten`, and find their variances for `distance`."""
        states = self.dynamics.store
        for state in range(first, min(first + PACK, self.states)):
            slot, action = FIRST_SLOT + state, self.actions[step, state]
            self.variance_places[step, state] = states.variance_place(step, slot, action)
            features = states.catalogue[state, action]
            for j in range(self.dim):
                self.leading[j, state - first] = features[j]

    def whiten(self, step: int, first: int, action: int) -> Lanes:
        """Set `direction` for an action at that pack, and return ‖y‖, which is never quite 0."""
        direction, squares = self.direction, full_pack(1e-300)
        for j in range(self.dim):
            phi = self.dynamics.store.feature(FIRST_SLOT + first, action, j)
            store(direction, (j, 0), phi - load(self.leading, (j, 0)))
        for k in range(self.dim):
            y = full_pack(0.0)
            for j in range(k, self.dim):
                y = fma(load(direction, (j, 0)), self.ellipsoids.shapes[step, j, k], y)
            store(direction, (k, 0), y)
            squares = fma(y, y, squares)
        inverse = 1.0 / sqrt(squares)
        for j in range(self.dim):
            store(direction, (j, 0), load(direction, (j, 0)) * inverse)
        return sqrt(squares)

    def _longest_reach(self, step: int) -> float:
        """A bound on ‖Lᵀφ‖, since ‖φ‖ ≤ 1."""
        squares = 0.0
        for entry in self.ellipsoids.shapes[step].flat:
            squares += entry * entry
        return math.sqrt(squares) * (1.0 + 1e-6)

    def stored(self) -> Listing:
        yield "safe_radii", Stored(*by_item(self.safe_radii, np.arange(self.states)))
        yield "radii", Stored(self.radii, least=0, most=self.farthest * (1 + 1e-9))
        yield "floors", Stored(self.floors[:, : self.states], least=0)


def _usual_radius(dim: int, members: int) -> float:
    """About the largest norm among so many standard normal vectors (Wilson and Hilferty)."""
    variance = 2 / (9 * dim)
    root = 1 - variance - NormalDist().inv_cdf(0.2 / members) * math.sqrt(variance)
    return math.sqrt(dim * root**3)
