"""Learning from one binary label an episode, after Chatterji et al. (2021)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from abfsim_kernels.estimators.count_dynamics import CountDynamics
from abfsim_kernels.estimators.logistic import LogisticRewards
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner
from abfsim_kernels.learners.label_ucbvi import LabelPlanner

from ..errors import NotApplicableError
from ..learners import defaults, estimators
from ..learners.assembly import Assembly
from ..learners.blueprint import Blueprint
from ..learners.feedback import BinaryLabels
from ..learners.knowledge import Knowledge
from ..learners.settings import Algorithm, documented
from ..models.scale import RewardScale

MOST_TRAJECTORIES = 2_000_000


@dataclass(frozen=True, kw_only=True)
class _LabelAlgorithm(Algorithm):
    """The parameters that both learners from binary labels have."""

    ridge_r: float = 1.0
    tied: bool = False
    scale: float = 4.0
    offset: float | None = None


class _LabelBlueprint(Blueprint):
    """Builds their estimators, and refuses a model with too many trajectories to evaluate."""

    feedback = BinaryLabels
    uses_features = False
    tuned = ("beta_p", "beta_r")

    def __init__(self, algorithm: _LabelAlgorithm, known: Knowledge) -> None:
        super().__init__(algorithm, known)
        digits = known.horizon * math.log10(known.states * known.actions)
        if digits > math.log10(MOST_TRAJECTORIES):
            raise NotApplicableError(
                f"{algorithm.name}: exact regret under labels needs the tree of all histories, and "
                f"(S·A)^H is about 10^{digits:.1f} here; the limit is {MOST_TRAJECTORIES:,}. "
                "Use a shorter horizon or a smaller model"
            )

    def new_estimators(self) -> tuple[LogisticRewards, CountDynamics]:
        known, parameters = self.known, self.parameters
        dynamics, rows = (
            estimators.count_dynamics(known, parameters),
            defaults.planned_episodes(known),
        )
        # While every episode has H steps, the one-hot features absorb the logit's constant.
        rewards = LogisticRewards(
            dynamics, parameters.tied, parameters.ridge_r, 1, rows, intercept=known.can_end
        )
        return rewards, dynamics


@documented
@dataclass(frozen=True, kw_only=True)
class LabelUCBVI(_LabelAlgorithm):
    """Optimistic planning over whole histories, from binary labels. Exponential in H."""

    name = "label-ucbvi"

    beta_r: float = 0.5
    beta_p: float = 0.25


class _LabelUCBVI(_LabelBlueprint, of=LabelUCBVI):
    """Builds the planner over histories."""

    def build(self, seed: np.random.SeedSequence) -> LabelPlanner:
        return LabelPlanner(*self.new_estimators(), self.parameters.beta_r, self.parameters.beta_p)


@documented
@dataclass(frozen=True, kw_only=True)
class LabelTS(_LabelAlgorithm):
    """Thompson sampling with a Markov policy, from binary labels."""

    name = "label-ts"

    beta_r: float = 2.0
    beta_p: float = 0.75


class _LabelTS(_LabelBlueprint, of=LabelTS):
    """Builds value iteration on a logistic estimate of the rewards."""

    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner:
        unshifted = replace(self.known, scale=RewardScale())  # the intercept holds any shift
        return Assembly(unshifted, self.parameters, seed).value_iteration(*self.new_estimators())
