"""What a learner may know before its first episode."""

from dataclasses import dataclass

from abfsim_kernels.arrays import Flags, Floats

from ..models.scale import RewardScale


@dataclass(frozen=True, eq=False)
class Knowledge:
    """Sizes, features and scales, but no transition or reward."""

    horizon: int
    offered: Flags  # [H or 1, S, A]
    features: Floats | None  # [S, A, d] with norms up to 1; None if they are one-hot
    scale: RewardScale
    return_bound: float | None
    planned_episodes: int | None
    can_end: bool = True
    capacity: int | None = None  # store up to this many states as they are reached, not all now
    numbers_states: bool = True  # or `features` holds only the states of the episode at hand
    watches_clip: bool = False
    transitions: Floats | None = None  # only for a learner that is told the model

    @property
    def states(self) -> int:
        return self.offered.shape[1]

    @property
    def actions(self) -> int:
        return self.offered.shape[2]

    @property
    def dim(self) -> int:
        return self.states * self.actions if self.features is None else self.features.shape[2]

    @property
    def total_bound(self) -> float:
        """B, the bound on an episode's total in the learner's units."""
        if self.return_bound is None:
            return float(self.horizon)
        bound = (self.return_bound - self.horizon * self.scale.low) / self.scale.span
        return float(min(bound, self.horizon) if bound > 0 else self.horizon)
