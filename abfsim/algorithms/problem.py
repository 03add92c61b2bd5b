"""What a user's learner or part is told of a model."""

from dataclasses import dataclass

import numpy as np

from abfsim_kernels.arrays import Flags, Floats

from ..learners.knowledge import Knowledge
from ..models.features import one_hot_features


@dataclass(frozen=True, eq=False)
class Problem:
    """The known side of a model: sizes, features and scales, but no transition or reward.

    Attributes
    ----------
    horizon, states, actions : int
    dim : int
        The length of one step's θ: d, or for a variant with `reward_features` their columns.
    features : ndarray [S, A, d]
        Scaled so that no norm exceeds 1.
    offered : ndarray [H or 1, S, A]
    reward_range : (float, float)
        Of one step's reward.
    planned_episodes : int or None
    """

    horizon: int
    states: int
    actions: int
    dim: int
    offered: Flags
    reward_range: tuple[float, float]
    planned_episodes: int | None
    _features: Floats | None

    @property
    def features(self) -> Floats:
        if self._features is None:
            return one_hot_features(self.states, self.actions)
        return np.broadcast_to(self._features, self._features.shape)  # which is read-only


def problem_of(known: Knowledge) -> Problem:
    sizes = (known.horizon, known.states, known.actions, known.dim)
    return Problem(*sizes, known.offered, known.scale.range, known.planned_episodes, known.features)
