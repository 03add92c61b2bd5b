"""The actions to which no member of REPO's ensemble can give any weight."""

import math

import numpy as np

from ..arrays import Floats, flags, integers, is_measuring, zeros
from ..estimators.ensemble import At
from ..estimators.state_store import FIRST_SLOT
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..planning.sweep import Sweep
from ..simd.copying import copy_array, fill_array
from ..simd.elementary import NEGLIGIBLE_EXPONENT
from ..simd.lanes import greater_bits, height, maximum, width
from ..simd.layout import PACK, pack_start, place_of
from ..simd.memory import load, load_row, load_tile, spread, store
from ..state import Listing, Stored, require
from .ellipsoids import Ellipsoids

_FIRST_AGE = 16  # of an epoch. Before it, nearly every action has weight.
_ROOM_FOR_DRIFT = 3.0
_FLATTEST = 1e-8


class Candidates(Part):
    """Finds the *candidates*: the actions to which some member may give weight in the coming plans.

    A member's Σw mostly grows along a ray. Let c be its value at the epoch's age t₀. The candidates
    hold at the age t as long as (t₀/t) Σw is within a radius r of c.

    A shift of all a state's logits changes nothing, so each is taken about the state's mean feature
    φ̄, and is known to within n(a) = r‖Lᵀ(φ(x, a) − φ̄)‖. Action a is dropped where

        max_b (φ(x, b)ᵀc − n(b)) − (φ(x, a)ᵀc + n(a)) > 40/η

    for every member, since the backup takes a weight below exp(−40) as 0. `is_kept` [H, S, A] marks
    the rest.
    """

    def __init__(self, full: Sweep) -> None:
        dynamics, ensemble = full.dynamics, full.ensemble
        self.backup, self.features, self.weights = full.backup, full.features, full.weights
        horizon, self.terms = dynamics.horizon, dynamics.store.terms
        self.is_kept = flags(horizon, dynamics.states, dynamics.actions)
        self.is_kept[:] = True
        self.ellipsoids, self.radii = Ellipsoids(dynamics, ensemble), zeros(horizon)
        self.ages, self.chosen_at = integers(horizon), integers(horizon)  # t and t₀
        self.spreads = zeros(dynamics.actions, dynamics.store.slots)  # ‖Lᵀ(φ − φ̄)‖
        self.spare = zeros(ensemble.columns)  # -∞ in the columns that hold no member
        self.doubts = zeros(dynamics.actions, PACK)  # scratch: n
        self.highest = zeros(dynamics.actions, PACK, ensemble.columns)  # scratch
        self.spare[ensemble.members :] = -math.inf
        if not is_measuring():
            self._write_shape(dynamics.store.catalogue)

    def _write_shape(self, features: Floats) -> None:
        """Make the ellipsoids long in the directions that separate no two actions."""
        states, _, dim = features.shape
        centred = features - features.mean(axis=1, keepdims=True)
        gram = np.zeros((self.terms, self.terms))
        gram[:dim, :dim] = centred.reshape(-1, dim).T @ centred.reshape(-1, dim)
        gram += (_FLATTEST * gram.trace() or 1.0) * np.eye(self.terms)
        # Factored from its last row on, it is WᵀW for a lower triangular W.
        whitener = np.linalg.cholesky(gram[::-1, ::-1])[::-1, ::-1].T
        shape = np.tril(np.linalg.inv(whitener))
        self.ellipsoids.shapes[:], self.ellipsoids.whiteners[:, : self.terms] = shape, whitener
        norms = np.linalg.norm(centred @ shape[:dim], axis=2)
        self.spreads[:, FIRST_SLOT : FIRST_SLOT + states] = norms.T

    def restart(self) -> None:
        fill_array(self.ages, -1)
        fill_array(self.chosen_at, 0)

    def review(self, step: int) -> bool:
        """Choose a step's candidates anew if that is due, and say so. Called before its backup."""
        age = self.ages[step] = self.ages[step] + 1
        if age < max(_FIRST_AGE, self.chosen_at[step] + _period(self.chosen_at[step])):
            return False
        ellipsoids, period = self.ellipsoids, _period(age)
        copy_array(self.backup.summed.array[step], ellipsoids.centres.array[step])
        # How far Σw would leave its ray, if w stayed as it is.
        drift = ellipsoids.distance(step, self.weights, float(age)) * period / (age + period)
        self.chosen_at[step], self.radii[step] = age, _ROOM_FOR_DRIFT * drift
        self.choose(step)
        return True

    def hold(self, step: int) -> bool:
        """Whether every member is still within the radius."""
        then, now = self.chosen_at[step], self.ages[step]
        if not 0 < then <= now:
            return False
        return self.ellipsoids.distance(step, self.backup.summed, then / now) <= self.radii[step]

    def choose(self, step: int) -> None:
        """Write the candidates for the step's ellipsoids as they now stand."""
        features, ellipsoids, is_kept = self.features, self.ellipsoids, self.is_kept[step]
        tile, radius = ellipsoids.tile, self.radii[step] * (1.0 + 1e-6)
        threshold = (NEGLIGIBLE_EXPONENT - 1e-6) / self.backup.eta - ellipsoids.rounding(
            step, radius
        )
        fill_array(is_kept, False)
        for first in range(0, features.states, height(tile)):
            slot = FIRST_SLOT + first
            for action in range(features.actions):
                spreads = load(self.spreads, (action, pack_start(slot)))
                store(self.doubts, (action, 0), radius * spreads)
            for lane in range(0, ellipsoids.lanes, width(tile)):
                self._write_highest(At(step, slot, lane))
                spare = load_row(tile, self.spare, (lane,))
                for row in range(min(height(tile), features.states - first)):
                    for action in range(features.actions):
                        highest = load_row(tile, self.highest, (action, row, 0)) + spare
                        is_kept[first + row, action] |= greater_bits(highest, threshold) > 0
        for state in range(features.states):
            # A state that is not known plays every action.
            if features.store.known[features.store.group(step), FIRST_SLOT + state] == 0.0:
                fill_array(is_kept[state], True)

    def _write_highest(self, at: At) -> None:
        """For each action, the most that its logit can be, less the least that the top can."""
        centres, features, states = self.ellipsoids.centres, self.features, self.features.store
        top = centres.full(-math.inf)
        for action in range(features.actions):
            barrier = spread(top, states.barrier, states.barrier_index(at.step, at.slot, action))
            logit = centres.dot(features, at, action, barrier)
            doubt = spread(top, self.doubts, (action, place_of(at.slot)))
            store(self.highest, (action, 0, 0), logit + doubt)
            top = maximum(logit - doubt, top)
        for action in range(features.actions):
            store(self.highest, (action, 0, 0), load_tile(top, self.highest, (action, 0, 0)) - top)

    def stored(self) -> Listing:
        yield "is_kept", self.is_kept
        yield "centres", self.ellipsoids.centres
        yield "radii", Stored(self.radii, least=0)
        yield "ages", Stored(self.ages, least=-1, most=2**62)
        yield "chosen_at", Stored(self.chosen_at, least=0, most=2**62)

    def restored(self) -> None:
        require(self.is_kept.any(axis=2).all(), "it keeps no action at some state")


@kernel
def _period(age: int) -> int:
    return min(age // 2, 32 + age // 16)
