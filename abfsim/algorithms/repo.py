"""REPO, for linear and for tabular models."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from abfsim_kernels.estimators.ensemble import Ensemble
from abfsim_kernels.estimators.protocols import Dynamics
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner
from abfsim_kernels.learners.warm_up import WarmedUp
from abfsim_kernels.planning.noise import RewardAndTransitionNoise
from abfsim_kernels.planning.schedules import DeterminantDoubling
from abfsim_kernels.planning.selectors import Argmax, Hedge
from abfsim_kernels.planning.softmax import SoftmaxBackup

from ..errors import InputError
from ..learners import assembly, auto, presets, sweeps
from ..learners.blueprint import Blueprint
from ..learners.knowledge import Knowledge
from ..learners.settings import Values
from .stepwise import StepwiseAlgorithm


@dataclass(frozen=True, kw_only=True)
class REPO(StepwiseAlgorithm):
    """Randomised ensemble policy optimisation with Hedge, from episode totals."""

    name = "repo"

    preset: str = "practical"
    delta: float = 0.05
    ensemble_size: int | None = None
    beta_r: float | None = None
    beta_p: float | None = None
    ridge_r: float | None = None
    ridge_p: float = 1.0
    eta_policy: float | None = None
    eta_hedge: float | None = None
    selector: str = "hedge"
    warmup: int | None = None
    known_threshold: float = 0.5
    tied: bool = False
    segments: int = 1
    hold: float = 0.0
    growth: bool | None = None
    reward_features: str = "pair"


class REPOBlueprint(Blueprint, of=REPO):
    is_ensemble = improves_policy = True
    tuned = ("beta_p", "beta_r", "eta_policy", "eta_hedge")

    def defaults(self, given: REPO) -> Values:
        known, shared = self.known, presets.shared(self.known, given)
        if given.preset == "auto":
            if given.warmup:
                raise InputError(f"{given}: preset=auto explores as it learns, and has no warmup")
            # The best of the members draws about two deviations, so half a width is enough.
            steps = {"eta_policy": 30.0, "eta_hedge": 30.0}
            return shared | steps | {"beta_p": 0.5, "warmup": 0, "hold": 0.25}
        if given.preset == "practical":
            return shared | {
                "beta_r": math.sqrt(known.total_bound) / 2,
                "beta_p": known.total_bound / 10,
                "eta_policy": 30.0,
                "eta_hedge": 30.0,
                "warmup": 0,
            }
        episodes = presets.planned_episodes(known)
        eta = math.sqrt(known.dim / (known.horizon * episodes))
        return shared | {
            "beta_p": float(known.dim * known.horizon),
            "eta_policy": eta,
            "eta_hedge": eta,
            "warmup": math.ceil(math.sqrt(episodes)) if self.uses_features else 0,
        }

    def new_dynamics(self) -> Dynamics:
        own = self.parameters
        return assembly.ridge_dynamics(self.known, own, own.warmup > 0, has_noise=True)

    def _estimating_parts(self, dynamics: Dynamics) -> dict[str, Any]:
        own = self.parameters
        if own.is_auto:
            return auto.policy_optimisation_parts(self.known, own, dynamics)
        return {
            "rewards": assembly.ridge_rewards(dynamics, own),
            "noise": RewardAndTransitionNoise(own.beta_r, own.beta_p),
            "schedule": DeterminantDoubling(dynamics),
        }

    def after_warm_up(self, known: Knowledge, seed: np.random.SeedSequence) -> EnsembleLearner:
        own, dynamics = self.parameters, self.new_dynamics()
        noise_seed, hedge_seed = seed.spawn(2)
        ensemble = Ensemble(own.ensemble_size, dynamics.dim, dynamics.store, noise_seed)
        hedge = Hedge(own.ensemble_size, own.eta_hedge, hedge_seed)
        return EnsembleLearner(
            dynamics=dynamics,
            ensemble=ensemble,
            backup=SoftmaxBackup(dynamics, ensemble, own.eta_policy),
            selector=hedge if own.selector == "hedge" else Argmax(),
            ended_reward=known.scale.ended_reward,
            sweep=sweeps.softmax_sweep(known, own, dynamics, ensemble),
            **self._estimating_parts(dynamics),
        )

    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner | WarmedUp:
        own, learner = self.parameters, self.after_warm_up(self.known, seed)
        if own.warmup == 0:
            return learner
        return WarmedUp(learner, own.warmup, own.beta_p, own.known_threshold)


@dataclass(frozen=True, kw_only=True)
class TabularREPO(REPO):
    """REPO on counts, with the empirical transitions in place of the ridge estimate."""

    name = "repo-tabular"


class _TabularREPO(REPOBlueprint, of=TabularREPO):
    uses_features = False

    def new_dynamics(self) -> Dynamics:
        own, ridge = self.parameters, self.parameters.ridge_p
        prior = {"ridge": ridge, "untried_variance": 1 / ridge}
        return assembly.count_dynamics(self.known, own, has_noise=True, **prior)
