"""RE-LSVI, and the same without exploration."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..problem import Problem
from . import parts, presets
from .base import Parameters
from .stepwise import StepwiseAlgorithm


@dataclass(frozen=True, kw_only=True)
class RELSVI(StepwiseAlgorithm):
    """Randomised ensemble least-squares value iteration, from episode totals."""

    name = "re-lsvi"
    _tuned = ("beta_p", "beta_r", "ridge_p", "ridge_r")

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

    def _defaults(self, problem: Problem) -> Parameters:
        horizon, bound = problem.horizon, problem._total_bound
        if self.preset == "practical":
            return {
                "ensemble_size": presets.ensemble_size(self.delta),
                "beta_r": math.sqrt(bound) / 4,
                "beta_p": bound / 4,
                "beta_clip": presets.PRACTICAL_BETA_CLIP,
                "ridge_r": float(horizon),
                "ridge_p": presets.optimistic_ridge(problem),
            }
        ridge, episodes = self.ridge_r or horizon, presets.planned_episodes(problem)
        members = self.ensemble_size or presets.ensemble_size(self.delta, episodes)
        beta_r = presets.confidence_radius(problem, self.delta, ridge, self.tied)
        # |φᵀ(θ̂ + ζ)| ≤ 1 + ‖φ‖ (‖θ̂ − θ‖ + ‖ζ‖) in the norms of Λ⁻¹ and Λ, for all mK draws.
        largest_normal = math.sqrt(problem.dim * (1 if self.tied else horizon))
        largest_normal += math.sqrt(2 * math.log(members * episodes / self.delta))
        beta_clip = 1 + beta_r * (1 + largest_normal) / math.sqrt(ridge)
        return {
            "ensemble_size": members,
            "beta_r": beta_r,
            "beta_p": problem.dim * horizon * beta_clip,
            "beta_clip": beta_clip,
            "ridge_r": float(horizon),
            "ridge_p": 1.0,
        }

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        beta_p = parameters["beta_p"]
        return parts.value_iteration(
            problem,
            parts.ridge_rewards(problem, self.tied, self.segments, parameters["ridge_r"]),
            parts.ridge_dynamics(problem, self.tied, parameters["ridge_p"], beta_p > 0),
            seed,
            members=parameters["ensemble_size"],
            beta_r=parameters["beta_r"],
            beta_p=beta_p,
            clip=self.clip,
            beta_clip=parameters["beta_clip"],
        )


@dataclass(frozen=True, kw_only=True)
class Greedy(StepwiseAlgorithm):
    """RE-LSVI without noise or bonus: it never explores on purpose."""

    name = "greedy"
    _tuned = ("ridge_p", "ridge_r")

    beta_clip: float = presets.PRACTICAL_BETA_CLIP
    clip: str = "loose"
    ridge_r: float | None = None
    ridge_p: float | None = None
    tied: bool = False
    segments: int = 1

    def _defaults(self, problem: Problem) -> Parameters:
        return {"ridge_r": float(problem.horizon), "ridge_p": presets.optimistic_ridge(problem)}

    def _build(self, problem: Problem, parameters: Parameters, seed: np.random.SeedSequence) -> Any:
        parameters = parameters | {"ensemble_size": 1, "beta_r": 0.0, "beta_p": 0.0}
        return RELSVI(**parameters)._build(problem, parameters, seed)
