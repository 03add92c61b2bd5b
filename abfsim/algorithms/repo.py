"""REPO, for linear and for tabular models."""

from dataclasses import dataclass

import numpy as np

from abfsim_kernels.estimators.protocols import Dynamics
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner
from abfsim_kernels.learners.warm_up import WarmedUp

from ..learners import estimators
from ..learners.blueprint import Blueprint
from ..learners.settings import documented
from .stepwise import StepwiseAlgorithm


@documented
@dataclass(frozen=True, kw_only=True)
class REPO(StepwiseAlgorithm):
    """Randomised ensemble policy optimisation with Hedge, from episode totals."""

    name = "repo"

    preset: str | None = None
    delta: float | None = None
    ensemble_size: int | None = None
    beta_r: float | None = None
    beta_p: float | None = None
    noise_factor: float | None = None
    spread_factor: float | None = None
    ridge_r: float | None = None
    ridge_p: float | None = None
    eta_policy: float | None = None
    eta_hedge: float | None = None
    selector: str | None = None
    warm_start: bool | None = None
    clipped_values: bool | None = None
    warmup: int | None = None
    known_threshold: float | None = None
    tied: bool | None = None
    segments: int | str = 1
    hold: float | None = None
    growth: bool | None = None
    reward_features: str | None = None
    reward_regression: str | None = None
    transition_widths: str | None = None
    centred_rewards: bool | None = None
    scaled_features: bool | None = None


class REPOBlueprint(Blueprint, of=REPO):
    """Builds the ensemble learner as policy optimisation, after a warm-up if it has one."""

    improves_policy = True
    tuned = ("beta_p", "beta_r", "eta_policy", "eta_hedge")

    def new_dynamics(self) -> Dynamics:
        return estimators.ridge_dynamics(self.known, self.parameters, self.parameters.warmup > 0)

    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner | WarmedUp:
        learner = self.assembly(seed).policy_optimisation(self.new_dynamics())
        parameters = self.parameters
        if parameters.warmup == 0:
            return learner
        return WarmedUp(learner, parameters.warmup, parameters.beta_p, parameters.known_threshold)


@documented
@dataclass(frozen=True, kw_only=True)
class TabularREPO(REPO):
    """REPO on counts, with the empirical transitions in place of the ridge estimate."""

    name = "repo-tabular"


class _TabularREPO(REPOBlueprint, of=TabularREPO):
    """Builds REPO's learner on counts."""

    uses_features = False

    def new_dynamics(self) -> Dynamics:
        prior = {"ridge": self.parameters.ridge_p, "untried_variance": 1 / self.parameters.ridge_p}
        return estimators.count_dynamics(self.known, self.parameters, **prior)
