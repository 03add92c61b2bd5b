"""What a user's noise works on."""

import math

from ..arrays import Floats, integers, zeros
from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics
from ..estimators.rewards import Rewards
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..planning.betas import Betas
from ..planning.widths import Widths
from ..simd.lanes import fma, full_pack, total, width
from ..simd.layout import PACK, unsigned
from ..simd.matrices import factorise, matrices
from ..simd.memory import load, load_row, store
from .covariances import reward_covariances, transition_covariances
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

    It is handed to your noise. See `Noise` for an example.
    """

    def __init__(
        self,
        rewards: Rewards,
        dynamics: Dynamics,
        ensemble: Ensemble,
        widths: Widths,
        betas: Betas,
        random: Random,
    ) -> None:
        self.steps, self.dim, self.members = ensemble.groups, ensemble.dim, ensemble.members
        self.values = ensemble.noise[: self.steps * self.dim].reshape(self.steps, self.dim, -1)
        self.random, self._betas = random, betas
        self._rewards, self._dynamics, self._ensemble = rewards, dynamics, ensemble
        self._widths, self._reward_covariances = widths, reward_covariances(rewards)
        self._transition_covariances = transition_covariances(dynamics)
        # Scratch: a covariance's correlations and deviations, and the rows of normals still unused.
        self._factor = matrices(self.dim, self.dim)
        self._deviations, self._normals_left = zeros(2, self.dim), integers(1)

    def set_reward_noise(self, scale: float) -> None:
        """ζ ← N(0, scale² Λ⁻¹), which is RE-LSVI's. It replaces ζ, so call it first."""
        self._rewards.draw_noise(self._ensemble, float(scale))
        self._normals_left[0] = 0

    def add_transition_noise(self, scale: float) -> None:
        """ζ += N(0, scale² diag(Λ_1, …, Λ_H)⁻¹), which REPO adds."""
        betas, before_growth = self._betas, scale / _reward_factor(self._betas)  # see `grow_noise`
        for group in range(self.steps):
            deviation = before_growth * betas.step_rule.in_units(betas.of_group(group, self.steps))
            self._widths.add_group_noise(self._dynamics, self._ensemble, group, deviation)
        self._normals_left[0] = 0

    def write_reward_covariance(self, step: int, out: Floats) -> None:
        """out [d, d] ← that step's rows and columns of Λ⁻¹, times σ̂² if that is measured."""
        self._require_matrix(step, out)
        self._reward_covariances.write(step, out)
        if self._rewards.deviation() != 1.0:
            for place in range(out.size):
                out.flat[place] *= self._rewards.deviation() ** 2

    def write_transition_covariance(self, step: int, out: Floats) -> None:
        """out [d, d] ← Λ_h⁻¹."""
        self._require_matrix(step, out)
        self._transition_covariances.write(step, out)

    def add_normal(self, step: int, covariance: Floats, scale: float) -> None:
        """ζ_h += N(0, scale² covariance). Only the lower triangle is read."""
        self._require_matrix(step, covariance)
        self._factorise(covariance)
        ensemble, tile, rows = self._ensemble, self._ensemble.tile, self.steps * self.dim
        if self._normals_left[0] == 0:  # one long draw is faster than one for each step
            self._normals_left[0] = rows
            ensemble.draw_normals(rows)
        normals = ensemble.draws[rows - self._normals_left[0] :]
        self._normals_left[0] -= self.dim
        for lane in range(0, ensemble.lanes, width(tile)):
            for i in range(unsigned(self.dim)):
                mixed = load_row(tile, normals, (i, lane)) * self._factor[i, i]
                for j in range(i):
                    mixed = fma(load_row(tile, normals, (j, lane)), self._factor[j, i], mixed)
                noise = load_row(tile, self.values, (step, i, lane))
                store(
                    self.values, (step, i, lane), fma(mixed, scale * self._deviations[0, i], noise)
                )

    def _require_matrix(self, step: int, matrix: Floats) -> None:
        if not 0 <= step < self.steps:
            raise PartError("its noise names a step outside range(zeta.steps)")
        if matrix.shape != (self.dim, self.dim):
            raise PartError("its noise gives a matrix whose shape is not (zeta.dim, zeta.dim)")

    def _factorise(self, covariance: Floats) -> None:
        """Factor the correlations, so that no coordinate's scale hides another in its rounding."""
        deviations, inverses, least = self._deviations[0], self._deviations[1], 0.0
        for i in range(unsigned(self.dim)):
            deviations[i] = math.sqrt(covariance[i, i])
            inverses[i] = 1.0 / deviations[i] if deviations[i] > 0.0 else 0.0
            least = min(least, 0.0 if covariance[i, i] >= 0.0 else -1.0)
            for j in range(i + unsigned(1)):
                correlation = covariance[i, j] * inverses[i] * inverses[j]
                self._factor[i, j] = self._factor[j, i] = correlation
        if min(least, factorise(self._factor, self.dim, 0.0)) < -_ROUNDING:
            raise PartError("its noise gives a covariance that is not positive semidefinite")


@kernel
def clear_noise(zeta: Perturbation) -> None:
    _scale_noise(zeta, 0.0)


@kernel
def grow_noise(zeta: Perturbation) -> None:
    """Give what the user drew the factor on β_r. The transitions' noise ends up with β_p's."""
    _scale_noise(zeta, _reward_factor(zeta._betas))


@kernel
def _reward_factor(betas: Betas) -> float:
    """β_r in the unit of a user's part. It is never quite 0, so that it can be divided by."""
    return max(betas.reward_rule.in_units(betas.reward[0]), 1e-100)


@kernel
def _scale_noise(zeta: Perturbation, factor: float) -> None:
    """ζ ← factor · ζ. Normals left over from a draw are dropped, since no checkpoint holds them."""
    zeta._normals_left[0], ensemble = 0, zeta._ensemble
    summed = _scale_rows(ensemble.noise[: zeta.steps * zeta.dim], factor)
    for step in range(zeta.steps):
        summed += _scale_rows(ensemble.pair_noise[step], factor)
    if not math.isfinite(summed):
        raise PartError("its noise is not finite")


@kernel
def _scale_rows(noise: Floats, factor: float) -> float:
    """Multiply a matrix by the factor, and return its sum."""
    summed = full_pack(0.0)
    for row in range(len(noise)):
        for lane in range(0, noise.shape[1], PACK):
            scaled = load(noise, (row, lane)) * factor if factor != 0.0 else full_pack(0.0)
            store(noise, (row, lane), scaled)
            summed = summed + scaled
    return total(summed)
