"""RE-LSVI, and the same without exploration."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from abfsim_kernels.learners.ensemble_learner import EnsembleLearner

from ..learners.blueprint import Blueprint
from ..learners.defaults import SHARED
from ..learners.settings import documented
from .stepwise import StepwiseAlgorithm


@documented
@dataclass(frozen=True, kw_only=True)
class RELSVI(StepwiseAlgorithm):
    """Randomised ensemble least-squares value iteration, from episode totals."""

    name = "re-lsvi"

    preset: str | None = None
    delta: float | None = None
    ensemble_size: int | None = None
    beta_r: float | None = None
    beta_p: float | None = None
    noise_factor: float | None = None
    spread_factor: float | None = None
    beta_clip: float | None = None
    clip: str | None = None
    ridge_r: float | None = None
    ridge_p: float | None = None
    tied: bool | None = None
    segments: int | str = 1
    hold: float | None = None
    growth: bool | None = None
    reward_features: str | None = None
    reward_regression: str | None = None
    transition_widths: str | None = None
    centred_rewards: bool | None = None
    scaled_features: bool | None = None
    clip_factor: float | None = None


class RELSVIBlueprint(Blueprint, of=RELSVI):
    """Builds the ensemble learner as value iteration on the two ridge regressions."""

    tuned: ClassVar[tuple[str, ...]] = ("beta_p", "beta_r", "ridge_p", "ridge_r")

    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner:
        return self.assembly(seed).ridge_value_iteration()


@documented
@dataclass(frozen=True, kw_only=True)
class Greedy(StepwiseAlgorithm):
    """RE-LSVI without noise or bonus: it never explores on purpose."""

    name = "greedy"

    beta_clip: float = SHARED["beta_clip"]
    clip: str = "loose"
    ridge_r: float | None = None
    ridge_p: float | None = None
    tied: bool = False
    segments: int | str = 1
    hold: float = 0.0
    scaled_features: bool | None = None


class _Greedy(RELSVIBlueprint, of=Greedy):
    """Builds RE-LSVI's learner. Its settings have no β's, which switches both off."""

    tuned = ("ridge_p", "ridge_r")
