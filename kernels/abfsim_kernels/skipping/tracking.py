"""Keeping an ellipsoid around members whose noise is new in every episode."""

import math

from ..arrays import integers, zeros
from ..estimators.ensemble import Ensemble
from ..estimators.linear_dynamics import LinearDynamics
from ..jit.parts import Part
from ..planning.weights import MemberWeights
from ..simd.elementary import dot
from ..simd.lanes import full_pack
from ..simd.layout import PACK, padded
from ..simd.matrices import factorise, matrices, set_identity, solve
from ..simd.memory import load, store
from ..state import Listing, Stored
from .ellipsoids import Ellipsoids

_SAMPLES_PER_TERM = 64
_SHORTEST_PERIOD = 12  # in units of the episodes that are sampled at its end
_PERIODS_PER_AGE = 200
# No ellipsoid is thinner than this share of its length, so that L⁻¹ is accurate.
_THINNEST = 1e-4
_SMALLEST_VARIANCE = 1e-60


class Tracker(Part):
    """Moves each step's ellipsoid along with the members, at the end of each period.

    The centre becomes the members' recent mean. LLᵀ becomes their second moment about the old
    centre, which leaves room for as much drift again.
    """

    def __init__(self, dynamics: LinearDynamics, ensemble: Ensemble) -> None:
        horizon, self.terms = dynamics.horizon, dynamics.store.terms
        self.ellipsoids = Ellipsoids(dynamics, ensemble)
        self.sampled = math.ceil(_SAMPLES_PER_TERM * self.terms / ensemble.members)  # episodes
        self.due = integers(horizon)  # the age at which each ellipsoid moves next
        self.sums, self.squares = zeros(horizon, self.terms), zeros(horizon, self.terms, self.terms)
        self.factor, self.inverse = (matrices(self.terms, self.terms) for _ in range(2))  # scratch

    def period(self, age: int) -> int:
        """The episodes for which an ellipsoid that is set at this age stays."""
        return max(_SHORTEST_PERIOD * self.sampled, age // _PERIODS_PER_AGE)

    def moves(self, step: int, weights: MemberWeights, age: int) -> bool:
        """Take in the plan made after `age` episodes, and say whether the ellipsoid moved."""
        if self.due[step] < age:  # the first call
            self.due[step] = age + self.sampled - 1
        if age > self.due[step] - self.sampled:
            self._add(step, weights)
        if age < self.due[step]:
            return False
        self._move(step)
        self.due[step] = age + self.period(age)
        return True

    def _add(self, step: int, weights: MemberWeights) -> None:
        """Add the members' deviations from the centre to the sums and the squares."""
        deviations, is_member = self.ellipsoids.deviations, self.ellipsoids.is_member
        for j in range(self.terms):
            centre = self.ellipsoids.centres.array[step, j, 0]
            for lane in range(0, len(is_member), PACK):
                deviation = load(weights.array, (step, j, lane)) - centre
                store(deviations, (j, lane), deviation * load(is_member, (lane,)))
            self.sums[step, j] += dot(deviations[j], is_member)
            for k in range(j + 1):
                self.squares[step, j, k] += dot(deviations[j], deviations[k])

    def _move(self, step: int) -> None:
        """Set c, L and L⁻¹ from the sums, and empty those."""
        squares, factor, inverse = self.squares[step], self.factor, self.inverse
        centres, count = self.ellipsoids.centres.array[step], self.sampled * self.ellipsoids.members
        floor = _SMALLEST_VARIANCE
        for j in range(self.terms):
            floor = max(floor, _THINNEST**2 * squares[j, j] / count)
        set_identity(factor, padded(self.terms), 0.0)
        for j in range(self.terms):
            mean, self.sums[step, j] = centres[j, 0] + self.sums[step, j] / count, 0.0
            for lane in range(0, centres.shape[1], PACK):
                store(centres, (j, lane), full_pack(mean))
            for k in range(j + 1):
                factor[k, j], squares[j, k] = squares[j, k] / (count * floor), 0.0
        factorise(factor, padded(self.terms), 1.0)
        set_identity(inverse, padded(self.terms), 1.0 / math.sqrt(floor))
        solve(factor, padded(self.terms), inverse)
        for j in range(self.terms):
            for k in range(j + 1):
                self.ellipsoids.shapes[step, j, k] = factor[k, j] * math.sqrt(floor)
                self.ellipsoids.whiteners[step, j, k] = inverse[j, k]

    def stored(self) -> Listing:
        yield "centres", self.ellipsoids.centres
        yield "shapes", self.ellipsoids.shapes
        yield "whiteners", self.ellipsoids.whiteners[:, : self.terms]
        yield "due", Stored(self.due, least=0, most=2**62)
        yield "sums", self.sums
        yield "squares", Stored(self.squares, least=-1e308, most=1e308)
