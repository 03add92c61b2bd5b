"""Learning from a binary label for each segment, after Du et al. (2025)."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abfsim_kernels.estimators.logistic import LogisticRewards
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner

from ..learners import defaults, estimators
from ..learners.blueprint import Blueprint
from ..learners.feedback import SegmentLabels
from ..learners.knowledge import Knowledge
from ..learners.settings import Algorithm, documented
from ..models.scale import RewardScale


@documented
@dataclass(frozen=True, kw_only=True)
class SegTS(Algorithm):
    """Thompson sampling from a binary label for each segment, with ordinary regret."""

    name = "seg-ts"

    segments: int | str = 1
    beta_r: float = 1.0
    beta_p: float | None = None
    tied: bool | None = None


class _SegTS(Blueprint, of=SegTS):
    """Builds value iteration on a logistic estimate from the segments' labels."""

    feedback = SegmentLabels
    uses_features = False
    tuned = ("beta_p", "beta_r")

    def __init__(self, algorithm: SegTS, known: Knowledge) -> None:
        super().__init__(algorithm, known)
        self._scale = known.scale  # the learner works without it, in the user's units
        self.known = replace(known, scale=RewardScale())

    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner:
        parameters, known = self.parameters, self.known
        episodes = defaults.planned_episodes(known)
        # P̂ gives an untried pair no future, so its bonus must be all that the future could pay.
        untried = max(1.0, known.horizon * self._scale.range[1] / (parameters.beta_p or math.inf))
        dynamics = estimators.count_dynamics(known, parameters, untried_variance=untried**2)
        options: Any = {"intercept": False, "segments": parameters.segments, "is_laplace": True}
        rewards = LogisticRewards(
            dynamics, parameters.tied, parameters.ridge_r, 1, episodes, **options
        )
        return self.assembly(seed).value_iteration(rewards, dynamics)
