"""What a user's noise works on."""

import math

from ..arrays import Floats, integers, zeros
from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics, Rewards
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..simd.lanes import fma, full_block, width
from ..simd.layout import BLOCK, unsigned
from ..simd.memory import load_row, store
from .blocks import reward_blocks, transition_blocks
from .random_numbers import Random

_ROUNDING = 1e-9  # a pivot this far below 0, as a share of its variance, counts as 0


class PartError(ValueError):
    """A user's part did what it must not. Compiled code can give only a fixed message."""


class Perturbation(Part):
    """Every member's ζ, with the covariances to draw it from.

    Attributes
    ----------
    steps, dim, members : int
        H (or 1 if tied), d and m.
    values : ndarray [steps, dim, at least m]
        ζ itself, for a noise that is not normal.
    random : Random
    """

    def __init__(
        self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble, random: Random
    ) -> None:
        self.steps, self.dim, self.members = ensemble.groups, ensemble.dim, ensemble.members
        self.values = ensemble.noise[: self.steps * self.dim].reshape(self.steps, self.dim, -1)
        self.random = random
        self._rewards, self._dynamics, self._ensemble = rewards, dynamics, ensemble
        self._reward_blocks = reward_blocks(rewards)
        self._transition_blocks = transition_blocks(dynamics)
        # Scratch: the covariance as L D Lᵀ, by L, LD and √D; and the rows of normals still unused.
        self._lower, self._weighted = zeros(self.dim, self.dim), zeros(self.dim, self.dim)
        self._deviations, self._normals_left = zeros(self.dim), integers(1)

    def set_reward_noise(self, scale: float) -> None:
        """ζ ← N(0, scale² Λ⁻¹), which is RE-LSVI's. It replaces ζ, so call it first."""
        self._rewards.draw_noise(self._ensemble, float(scale))
        self._normals_left[0] = 0

    def add_transition_noise(self, scale: float) -> None:
        """ζ += N(0, scale² diag(Λ_1, …, Λ_H)⁻¹), which REPO adds."""
        self._dynamics.add_noise(self._ensemble, 1.0, float(scale))
        self._normals_left[0] = 0

    def write_reward_covariance(self, step: int, out: Floats) -> None:
        """out [d, d] ← that step's block of Λ⁻¹."""
        self._require_block(step, out)
        self._reward_blocks.write(step, out)

    def write_transition_covariance(self, step: int, out: Floats) -> None:
        """out [d, d] ← Λ_h⁻¹."""
        self._require_block(step, out)
        self._transition_blocks.write(step, out)

    def add_normal(self, step: int, covariance: Floats, scale: float) -> None:
        """ζ_h += N(0, scale² covariance). Only the lower triangle is read."""
        self._require_block(step, covariance)
        self._factorise(covariance)
        ensemble, tile, rows = self._ensemble, self._ensemble.tile, self.steps * self.dim
        if self._normals_left[0] == 0:  # one long draw is faster than one for each step
            self._normals_left[0] = rows
            ensemble.draw_normals(rows)
        normals = ensemble.draws[rows - self._normals_left[0] :]
        self._normals_left[0] -= self.dim
        for lane in range(0, ensemble.lanes, width(tile)):
            for i in range(unsigned(self.dim)):
                own = load_row(tile, normals, (i, lane)) * (scale * self._deviations[i])
                store(normals, (i, lane), own)
                mixed = own + load_row(tile, self.values, (step, i, lane))
                for j in range(i):
                    mixed = fma(load_row(tile, normals, (j, lane)), self._lower[i, j], mixed)
                store(self.values, (step, i, lane), mixed)

    def _require_block(self, step: int, matrix: Floats) -> None:
        if not 0 <= step < self.steps:
            raise PartError("its noise names a step outside range(zeta.steps)")
        if matrix.shape != (self.dim, self.dim):
            raise PartError("its noise gives a matrix whose shape is not (zeta.dim, zeta.dim)")

    def _factorise(self, covariance: Floats) -> None:
        """No column waits for a square root. A direction without variance is left out."""
        lower, weighted = self._lower, self._weighted
        for j in range(unsigned(self.dim)):
            pivot = covariance[j, j]
            for k in range(j):
                pivot -= lower[j, k] * weighted[j, k]
            if not pivot >= -_ROUNDING * covariance[j, j]:
                raise PartError("its noise gives a covariance that is not positive semidefinite")
            has_variance = pivot > 1e-15 * covariance[j, j]
            inverse = 1.0 / pivot if has_variance else 0.0
            self._deviations[j] = math.sqrt(pivot) if has_variance else 0.0
            for i in range(j + unsigned(1), unsigned(self.dim)):
                rest = covariance[i, j]
                for k in range(j):
                    rest -= weighted[i, k] * lower[j, k]
                weighted[i, j], lower[i, j] = rest, rest * inverse


@kernel
def begin_draw(zeta: Perturbation) -> None:
    """ζ ← 0. Normals left over from the last draw are dropped, since no checkpoint holds them."""
    zeta._normals_left[0], ensemble = 0, zeta._ensemble
    for row in range(zeta.steps * zeta.dim):
        for lane in range(0, ensemble.columns, BLOCK):
            store(ensemble.noise, (row, lane), full_block(0.0))
