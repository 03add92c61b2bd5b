"""What a learner may know before its first episode."""

from dataclasses import dataclass

from abfsim_kernels.arrays import Flags, Floats

from .models.features import one_hot_features
from .models.scale import RewardScale


@dataclass(frozen=True, eq=False)
class Problem:
    """The known side of a model: sizes, features and scales, but no transition or reward.

    Attributes
    ----------
    horizon, states, actions, dim : int
    features : ndarray [S, A, d]
        Scaled so that no norm exceeds 1.
    offered : ndarray [H or 1, S, A]
    reward_range : (float, float)
        Of one step's reward.
    planned_episodes : int or None
    """

    horizon: int
    offered: Flags
    planned_episodes: int | None
    _features: Floats | None  # None for one-hot features, which are never formed
    _scale: RewardScale
    _return_bound: float | None
    _can_end: bool
    _capacity: int | None = None  # store up to this many states as they are reached, not all now
    _watches_clip: bool = False
    _known_transitions: Floats | None = None  # only for a learner that is told the model

    @property
    def states(self) -> int:
        return self.offered.shape[1]

    @property
    def actions(self) -> int:
        return self.offered.shape[2]

    @property
    def dim(self) -> int:
        return self.states * self.actions if self._features is None else self._features.shape[2]

    @property
    def features(self) -> Floats:
        if self._features is None:
            return one_hot_features(self.states, self.actions)
        view = self._features.view()
        view.flags.writeable = False
        return view

    @property
    def reward_range(self) -> tuple[float, float]:
        return self._scale.low, self._scale.low + self._scale.span

    @property
    def _total_bound(self) -> float:
        """B, the bound on an episode's total in the learner's units."""
        if self._return_bound is None:
            return float(self.horizon)
        bound = self._scale.to_learner(self._return_bound, self.horizon)
        return float(min(bound, self.horizon) if bound > 0 else self.horizon)
