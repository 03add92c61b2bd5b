"""How features and rewards reach a learner, and how its estimates come back to the user."""

from dataclasses import dataclass

from abfsim_kernels.arrays import Flags, Floats

from ..models.bases import Basis, FindBasis
from ..models.features import constant_direction, spans_constant
from ..models.scale import RewardScale


@dataclass(frozen=True, eq=False)
class Encoding:
    """Runs, agents and offline fits share this. One-hot features are None, and have no basis."""

    scale: RewardScale
    offered: Flags  # [H or 1, S, A]
    users_features: Floats | None = None  # [S, A, d]
    basis: Basis | None = None

    @classmethod
    def of(
        cls,
        scale: RewardScale,
        offered: Flags,
        features: Floats | None,
        find_basis: FindBasis,
        keeps_shift: bool = False,
    ) -> "Encoding":
        """Rewards lose their shift if the features span no constant, unless it `keeps_shift`."""
        if features is None:
            return cls(scale, offered)
        if scale.shift != 0 and not (keeps_shift or spans_constant(features, offered)):
            scale = scale.unshifted()
        return cls(scale, offered, features, find_basis(features, offered))

    @property
    def features(self) -> Floats | None:
        """Those of the learner [S, A, d]."""
        return self.basis.features if self.basis else None

    def users_estimate(self, theta: Floats) -> Floats:
        """A learner's θ̂ [H or 1, d], for the user's features and in the user's units."""
        theta, shift = theta * self.scale.span, self.scale.shift
        if self.basis is None or self.users_features is None:
            return theta + shift
        theta = theta @ self.basis.matrix.T
        if shift == 0:
            return theta
        return theta + shift * constant_direction(self.users_features[self.offered.any(axis=0)])
