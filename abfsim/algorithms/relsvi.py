"""RE-LSVI, and the same without exploration."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from abfsim_kernels.learners.ensemble_learner import EnsembleLearner

from ..learners import assembly, auto, presets
from ..learners.blueprint import Blueprint
from ..learners.settings import Values
from .stepwise import StepwiseAlgorithm


@dataclass(frozen=True, kw_only=True)
class RELSVI(StepwiseAlgorithm):
    """Randomised ensemble least-squares value iteration, from episode totals."""

    name = "re-lsvi"

    preset: str = "practical"
    delta: float = 0.05
    ensemble_size: int | None = None
    beta_r: float | None = None
    beta_p: float | None = None
    beta_clip: float | None = None
    clip: str = "loose"
    ridge_r: float | None = None
    ridge_p: float | None = None
    tied: bool = False
    segments: int = 1
    hold: float = 0.0
    growth: bool | None = None
    reward_features: str = "pair"


class RELSVIBlueprint(Blueprint, of=RELSVI):
    is_ensemble = True
    tuned: ClassVar[tuple[str, ...]] = ("beta_p", "beta_r", "ridge_p", "ridge_r")

    def defaults(self, given: RELSVI) -> Values:
        known, shared = self.known, presets.shared(self.known, given)
        if given.preset == "auto":
            return shared | {
                "beta_clip": max(presets.PRACTICAL_BETA_CLIP, float(known.horizon)),
                "ridge_p": 1.0 if known.features is None else presets.optimistic_ridge(known),
                "hold": 1.0,
            }
        if given.preset == "practical":
            return shared | {
                "beta_r": math.sqrt(known.total_bound) / 4,
                "beta_p": known.total_bound / 4,
                "beta_clip": presets.PRACTICAL_BETA_CLIP,
                "ridge_p": presets.optimistic_ridge(known),
            }
        draws = shared["ensemble_size"] * presets.planned_episodes(known)
        # |φᵀ(θ̂ + ζ)| ≤ 1 + ‖φ‖ (‖θ̂ − θ‖ + ‖ζ‖) in the norms of Λ⁻¹ and Λ, for all mK draws.
        largest_normal = math.sqrt(known.dim * (1 if given.tied else known.horizon))
        largest_normal += math.sqrt(2 * math.log(draws / given.delta))
        beta_clip = 1 + shared["beta_r"] * (1 + largest_normal) / math.sqrt(shared["ridge_r"])
        beta_p = known.dim * known.horizon * beta_clip
        return shared | {"beta_p": beta_p, "beta_clip": beta_clip, "ridge_p": 1.0}

    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner:
        compose = (
            auto.value_iteration if self.parameters.is_auto else assembly.ridge_value_iteration
        )
        return compose(self.known, self.parameters, seed)


@dataclass(frozen=True, kw_only=True)
class Greedy(StepwiseAlgorithm):
    """RE-LSVI without noise or bonus: it never explores on purpose."""

    name = "greedy"

    beta_clip: float = presets.PRACTICAL_BETA_CLIP
    clip: str = "loose"
    ridge_r: float | None = None
    ridge_p: float | None = None
    tied: bool = False
    segments: int = 1
    hold: float = 0.0


class _Greedy(RELSVIBlueprint, of=Greedy):
    tuned = ("ridge_p", "ridge_r")

    def defaults(self, given: object) -> Values:
        known = self.known
        return {"ridge_r": float(known.horizon), "ridge_p": presets.optimistic_ridge(known)}
