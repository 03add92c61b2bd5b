"""Learning from preferences between episodes, after Wu and Sun (2023)."""

from dataclasses import dataclass, replace

import numpy as np

from abfsim_kernels.estimators.logistic import LogisticRewards
from abfsim_kernels.learners.prlsvi import PreferenceLearner

from ..learners import defaults, estimators
from ..learners.blueprint import Blueprint
from ..learners.feedback import Preferences
from ..learners.settings import Algorithm, documented


@documented
@dataclass(frozen=True, kw_only=True)
class PRLSVI(Algorithm):
    """Randomised value iteration that asks which of two episodes was better."""

    name = "pr-lsvi"

    beta_r: float = 2.0
    beta_p: float = 0.5
    ridge_r: float | None = None
    ridge_p: float | None = None
    truncation: float = 0.5
    query_threshold: float = 0.0
    tied: bool = False
    scaled_features: bool | None = None


class _PRLSVI(Blueprint, of=PRLSVI):
    """Builds the learner from preferences, with room for all the rounds of the run."""

    feedback = Preferences
    tuned = ("beta_p", "beta_r", "truncation")

    def build(self, seed: np.random.SeedSequence) -> PreferenceLearner:
        parameters, rows = self.parameters, defaults.planned_episodes(self.known)
        known = replace(self.known, capacity=None)  # it plans at every state
        dynamics = estimators.ridge_dynamics(known, parameters, needs_bonus=True)
        return PreferenceLearner(
            LogisticRewards(
                dynamics, parameters.tied, parameters.ridge_r, 2, rows, intercept=False
            ),
            dynamics,
            seed,
            beta_r=parameters.beta_r,
            beta_p=parameters.beta_p,
            truncation=parameters.truncation,
            query_threshold=parameters.query_threshold,
        )
