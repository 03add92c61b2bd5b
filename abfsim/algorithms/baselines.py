"""The uniform policy, and the textbook learners that see every step's reward."""

from dataclasses import dataclass, replace

import numpy as np

from abfsim_kernels.estimators.rewards import Means
from abfsim_kernels.exchange.fixed import FixedPolicy
from abfsim_kernels.exchange.policies import as_stochastic
from abfsim_kernels.learners.ensemble_learner import EnsembleLearner
from abfsim_kernels.learners.psrl import PosteriorSampling

from ..learners import estimators
from ..learners.assembly import Assembly
from ..learners.betas import new_betas
from ..learners.blueprint import Blueprint
from ..learners.feedback import Feedback, StepRewards
from ..learners.settings import Algorithm, documented
from ..models.model import Model, uniform_policy

_ALL_BUT_INFINITE = 1e200
_ROUNDING = 1e-12


@documented
@dataclass(frozen=True, kw_only=True)
class Uniform(Algorithm):
    """Every offered action with equal probability. It learns nothing."""

    name = "uniform"

    hold: float = 0.0


class _Uniform(Blueprint, of=Uniform):
    """Builds a fixed policy, whose regret can mostly be known without playing it."""

    feedback = Feedback

    def build(self, seed: np.random.SeedSequence) -> FixedPolicy:
        return FixedPolicy(as_stochastic(uniform_policy(self.known.horizon, self.known.offered)))

    def new_learner(self, seed: np.random.SeedSequence) -> FixedPolicy:
        return self.build(seed)

    def steady_gap(self, model: Model) -> float | None:
        """The gap of a mean episode. Without `hold` all starts must have the same one."""
        gaps = model.policy_gaps(uniform_policy(model.horizon, model.offered))
        at_starts = gaps[model.initial > 0]
        are_alike = np.ptp(at_starts) <= _ROUNDING * at_starts.max()
        are_alike = len(at_starts) == 1 if model.changes else are_alike
        return model.at_start(gaps) if are_alike or self.parameters.hold else None


class _PerStepRidge(Blueprint):
    """Regresses r + V: with one Λ_h for both estimators, that is θ̂_h + ψ̂_h V."""

    feedback = StepRewards
    clip: str

    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner:
        known, parameters = self.known, self.parameters
        parameters = replace(
            parameters, clip=self.clip, segments=known.horizon, ridge_r=parameters.ridge_p
        )
        return Assembly(known, parameters, seed).ridge_value_iteration()


@documented
@dataclass(frozen=True, kw_only=True)
class LSVIUCB(Algorithm):
    """Optimistic least-squares value iteration (Jin et al. 2020), from per-step rewards."""

    name = "lsvi-ucb"

    beta_p: float | None = None
    noise_factor: float | None = None
    spread_factor: float | None = None
    ridge_p: float | None = None
    tied: bool = False
    hold: float = 0.0
    growth: bool | None = None
    scaled_features: bool | None = None


class _LSVIUCB(_PerStepRidge, of=LSVIUCB):
    """Builds one greedy member with a bonus, under the tight clip."""

    clip = "tight"
    tuned = ("beta_p", "ridge_p")


@documented
@dataclass(frozen=True, kw_only=True)
class RLSVI(Algorithm):
    """Randomised least-squares value iteration (Osband et al. 2016), from per-step rewards."""

    name = "rlsvi"

    beta_r: float | None = None
    noise_factor: float | None = None
    spread_factor: float | None = None
    ridge_p: float | None = None
    tied: bool = False
    hold: float = 0.0
    growth: bool | None = None
    scaled_features: bool | None = None


class _RLSVI(_PerStepRidge, of=RLSVI):
    """Builds one greedy member with noise, and no clip."""

    clip = "none"
    tuned = ("beta_r", "ridge_p")


@documented
@dataclass(frozen=True, kw_only=True)
class UCBVI(Algorithm):
    """Value iteration with a count bonus (Azar et al. 2017), from per-step rewards."""

    name = "ucbvi"

    beta_p: float | None = None
    noise_factor: float | None = None
    spread_factor: float | None = None
    tied: bool = False
    hold: float = 0.0
    growth: bool | None = None


class _UCBVI(Blueprint, of=UCBVI):
    """Builds one greedy member on counts and mean rewards. An untried pair's bonus is huge."""

    feedback = StepRewards
    uses_features = False
    tuned = ("beta_p",)

    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner:
        parameters = replace(self.parameters, clip="tight")
        dynamics = estimators.count_dynamics(
            self.known, parameters, untried_variance=_ALL_BUT_INFINITE
        )
        rewards = Means(dynamics, parameters.tied, ridge=0.0)
        return Assembly(self.known, parameters, seed).value_iteration(rewards, dynamics)


@documented
@dataclass(frozen=True, kw_only=True)
class PSRL(Algorithm):
    """Posterior sampling of a whole model (Osband et al. 2013), from per-step rewards."""

    name = "psrl"

    beta_r: float | None = None
    noise_factor: float | None = None
    prior: float = 1.0
    tied: bool = False
    hold: float = 0.0
    growth: bool | None = None


class _PSRL(Blueprint, of=PSRL):
    """Builds the learner that draws whole tables."""

    feedback = StepRewards
    uses_features = False
    tuned = ("beta_r", "prior")

    def build(self, seed: np.random.SeedSequence) -> PosteriorSampling:
        known, parameters = self.known, self.parameters
        dynamics = estimators.count_dynamics(known, parameters)
        rewards = Means(dynamics, parameters.tied, ridge=1.0, prior=0.5)  # one imagined reward
        return PosteriorSampling(
            rewards,
            dynamics,
            seed,
            betas=new_betas(parameters, known, has_bonus=False),
            prior=parameters.prior,
            can_end=known.can_end,
            ended_reward=known.scale.ended_reward,
            is_held=parameters.hold > 0,
        )
