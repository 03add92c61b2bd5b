"""What a user's noise works on."""

import math

from ..arrays import Floats, zeros
from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics, Rewards
from ..jit.parts import Part
from ..simd.lanes import fma, full_row, width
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
        self._root = zeros(self.dim, self.dim)  # scratch

    def set_reward_noise(self, scale: float) -> None:
        """ζ ← N(0, scale² Λ⁻¹), which is RE-LSVI's. It replaces ζ, so call it first."""
        self._rewards.draw_noise(self._ensemble, float(scale))

    def add_transition_noise(self, scale: float) -> None:
        """ζ += N(0, scale² diag(Λ_1, …, Λ_H)⁻¹), which REPO adds."""
        self._dynamics.add_noise(self._ensemble, 1.0, float(scale))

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
        ensemble, tile = self._ensemble, self._ensemble.tile
        ensemble.draw_normals(self.dim)
        for lane in range(0, ensemble.lanes, width(tile)):
            for i in range(self.dim):
                mixed = full_row(tile, 0.0)
                for j in range(i + 1):
                    mixed = fma(load_row(tile, ensemble.draws, (j, lane)), self._root[i, j], mixed)
                before = load_row(tile, self.values, (step, i, lane))
                store(self.values, (step, i, lane), fma(mixed, float(scale), before))

    def _require_block(self, step: int, matrix: Floats) -> None:
        if not 0 <= step < self.steps:
            raise PartError("its noise names a step outside range(zeta.steps)")
        if matrix.shape != (self.dim, self.dim):
            raise PartError("its noise gives a matrix whose shape is not (zeta.dim, zeta.dim)")

    def _factorise(self, covariance: Floats) -> None:
        """Cholesky's method, which leaves out a direction without variance."""
        root = self._root
        for j in range(self.dim):
            pivot = covariance[j, j]
            for k in range(j):
                pivot -= root[j, k] * root[j, k]
            if not pivot >= -_ROUNDING * covariance[j, j]:
                raise PartError("its noise gives a covariance that is not positive semidefinite")
            inverse = 1.0 / math.sqrt(pivot) if pivot > 1e-15 * covariance[j, j] else 0.0
            root[j, j] = pivot * inverse
            for i in range(j + 1, self.dim):
                rest = covariance[i, j]
                for k in range(j):
                    rest -= root[i, k] * root[j, k]
                root[i, j] = rest * inverse
