"""Adding many rows to a `Covariance` at once."""

import math

from ..arrays import Floats
from ..jit.parts import Part
from ..simd.lanes import full_pack
from ..simd.layout import PACK, pack_start, packed
from ..simd.matrices import factorise, matrices, set_identity, solve
from ..simd.memory import load, store
from .covariance import Covariance


class RootUpdate(Part):
    """Adds a whole matrix ΔΛ to a `Covariance`, by updating its root R.

    With M = Rᵀ ΔΛ R and UᵀU = I + M, the root of (Λ + ΔΛ)⁻¹ is RU⁻¹. Λ itself is never formed,
    since after 10¹² rows its rounding would be as large as the ridge.
    """

    def __init__(self, covariance: Covariance) -> None:
        self.covariance = covariance
        self.lower = matrices(covariance.size, covariance.size)  # scratch

    def read_root(self, group: int, size: int) -> None:
        """`lower` ← Rᵀ."""
        root = self.covariance.root
        for j in range(size):
            for i in range(0, size, PACK):
                entries = load(root, packed(group, i, j)) if i <= j else full_pack(0.0)
                store(self.lower, (j, i), entries)

    def merge(self, group: int, whitened_gram: Floats, size: int) -> None:
        """Λ += ΔΛ, given M [size, size] as `whitened_gram`.

        It leaves U in place of M, and the new Rᵀ in `lower`.
        """
        self.read_root(group, size)
        self._divide(group, whitened_gram, size)

    def replace(self, group: int, whitened_gram: Floats, size: int, ridge: float) -> None:
        """Merge into Λ = λI, for another λ, in place of the present Λ."""
        covariance, prior_root = self.covariance, 1.0 / math.sqrt(ridge)
        set_identity(self.lower, size, prior_root)
        for i in range(covariance.sizes[group], size):  # the padding has no variance
            self.lower[i, i] = 0.0
        covariance.log_det[group] = 0.0
        for i in range(covariance.sizes[group]):
            covariance.root[packed(group, i, i)] = prior_root
        self._divide(group, whitened_gram, size)

    def _divide(self, group: int, whitened_gram: Floats, size: int) -> None:
        factorise(whitened_gram, size, 1.0)
        solve(whitened_gram, size, self.lower)
        for j in range(size):
            self.covariance.log_det[group] += 2.0 * math.log(whitened_gram[j, j])
            for i in range(0, pack_start(j) + PACK, PACK):
                store(self.covariance.root, packed(group, i, j), load(self.lower, (j, i)))
