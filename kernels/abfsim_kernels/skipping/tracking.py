"""Keeping an ellipsoid around members whose noise is new in every episode."""

import math

from ..arrays import integers, zeros
from ..estimators.ensemble import Ensemble
from ..estimators.linear_dynamics import LinearDynamics
from ..jit.parts import Part
from ..planning.weights import MemberWeights
from ..simd.elementary import dot
from ..simd.lanes import full_block
from ..simd.layout import BLOCK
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
    """At the end of each period it centres a step's ellipsoid on the members' recent mean.

    LLᵀ becomes their second moment about the old centre, which leaves room for as much drift again.
    """

    def __init__(self, dynamics: LinearDynamics, ensemble: Ensemble) -> None:
        horizon, self.terms = dynamics.horizon, dynamics.store.terms
        self.ellipsoids = Ellipsoids(dynamics, ensemble)
        self.sampled = math.ceil(_SAMPLES_PER_TERM * self.terms / ensemble.members)  # episodes
        self.due = integers(horizon)  # the age at which each ellipsoid moves next
        self.sums, self.squares = zeros(horizon, self.terms), zeros(horizon, self.terms, self.terms)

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
        self._invert(step)
        self.due[step] = age + self.period(age)
        return True

    def _add(self, step: int, weights: MemberWeights) -> None:
        deviations, is_member = self.ellipsoids.deviations, self.ellipsoids.is_member
        for j in range(self.terms):
            centre = self.ellipsoids.centres.array[step, j, 0]
            for lane in range(0, len(is_member), BLOCK):
                deviation = load(weights.array, (step, j, lane)) - centre
                store(deviations, (j, lane), deviation * load(is_member, (lane,)))
            self.sums[step, j] += dot(deviations[j], is_member)
            for k in range(j + 1):
                self.squares[step, j, k] += dot(deviations[j], deviations[k])

    def _move(self, step: int) -> None:
        """Cholesky's factorisation, which also empties the sums."""
        squares, shape = self.squares[step], self.ellipsoids.shapes[step]
        centres, count = self.ellipsoids.centres.array[step], self.sampled * self.ellipsoids.members
        floor = _SMALLEST_VARIANCE
        for j in range(self.terms):
            floor = max(floor, _THINNEST**2 * squares[j, j] / count)
        for j in range(self.terms):
            mean, self.sums[step, j] = centres[j, 0] + self.sums[step, j] / count, 0.0
            for lane in range(0, centres.shape[1], BLOCK):
                store(centres, (j, lane), full_block(mean))
            for k in range(j + 1):
                rest, squares[j, k] = squares[j, k] / count, 0.0
                for earlier in range(k):
                    rest -= shape[j, earlier] * shape[k, earlier]
                shape[j, k] = rest / shape[k, k] if k < j else math.sqrt(max(rest, 0.0) + floor)

    def _invert(self, step: int) -> None:
        shape, whitener = self.ellipsoids.shapes[step], self.ellipsoids.whiteners[step]
        for j in range(self.terms):
            for k in range(j + 1):
                rest = 1.0 if k == j else 0.0
                for between in range(k, j):
                    rest -= shape[j, between] * whitener[between, k]
                whitener[j, k] = rest / shape[j, j]

    def stored(self) -> Listing:
        yield "centres", self.ellipsoids.centres
        yield "shapes", self.ellipsoids.shapes
        yield "whiteners", self.ellipsoids.whiteners[:, : self.terms]
        yield "due", Stored(self.due, least=0, most=2**62)
        yield "sums", self.sums
        yield "squares", Stored(self.squares, least=-1e308, most=1e308)
