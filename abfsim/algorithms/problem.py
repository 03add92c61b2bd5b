"""What a user's learner or part is told of a model."""

from dataclasses import dataclass

import numpy as np

from abfsim_kernels.arrays import Flags, Floats

from ..learners.knowledge import Knowledge
from ..models.features import one_hot_features


@dataclass(frozen=True, eq=False)
class Problem:
    """The known side of a model: sizes, features and scales, but never a reward.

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
    initial, transitions : ndarray [S], ndarray [H, S, A, S]
        The true probabilities, for a learner with `known_model=True`, and otherwise None. What a
        row of `transitions` lacks of 1 is the chance that the episode ends.

    It is handed to your learner or part. See `PythonLearner` for an example.
    """

    horizon: int
    states: int
    actions: int
    dim: int
    offered: Flags
    reward_range: tuple[float, float]
    planned_episodes: int | None
    _features: Floats | None
    initial: Floats | None = None
    transitions: Floats | None = None

    @property
    def features(self) -> Floats:
        """φ [S, A, d], scaled so that no norm exceeds 1."""
        if self._features is None:
            return one_hot_features(self.states, self.actions)
        return np.broadcast_to(self._features, self._features.shape)  # which is read-only


def problem_of(known: Knowledge) -> Problem:
    sizes = (known.horizon, known.states, known.actions, known.dim)
    told = known.offered, known.scale.range, known.planned_episodes, known.features
    if known.true_model is None:
        return Problem(*sizes, *told)
    initial, transitions = known.true_model
    shape = (known.horizon, known.states, known.actions, known.states)
    going_on = np.broadcast_to(transitions[..., :-1], shape)  # which is read-only
    return Problem(*sizes, *told, np.broadcast_to(initial, initial.shape), going_on)
