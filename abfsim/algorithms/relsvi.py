"""RE-LSVI, and the same without exploration."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from abfsim_kernels.learners.ensemble_learner import EnsembleLearner

from ..learners import presets
from ..learners.blueprint import Blueprint
from ..learners.settings import Values
from .stepwise import StepwiseAlgorithm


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
    segments: int = 1
    hold: float | None = None
    growth: bool | None = None
    reward_features: str | None = None
    reward_regression: str | None = None
    transition_widths: str | None = None
    centred_rewards: bool | None = None
    scaled_features: bool | None = None


class RELSVIBlueprint(Blueprint, of=RELSVI):
    tuned: ClassVar[tuple[str, ...]] = ("beta_p", "beta_r", "ridge_p", "ridge_r")

    def defaults(self, given: RELSVI) -> Values:
        known, values = self.known, presets.shared(self.known, given, auto_hold=1.0)
        values["clip"] = "loose"
        if given.preset == "theory":
            values |= self._of_the_analysis(values, values["delta"])
        else:
            # A held run sees far fewer draws of the noise, so each must reach further.
            noise = 0.27 if (values["hold"] if given.hold is None else given.hold) else 0.19
            spread = 1.25 if presets.widens_pairs(values, known) else 0.5
            if given.preset == "auto" and not known.numbers_states:
                spread = 0.2  # a larger bonus chases the errors of an approximate V
            values |= presets.floor_factors(given, noise, spread) | {
                "beta_r": math.sqrt(known.total_bound) / 4,
                "beta_p": known.total_bound / 4,
                "beta_clip": self._clip(given.preset),
                "ridge_p": presets.optimistic_ridge(known),
            }
        ridge = 1.0 if known.features is None else values["ridge_p"]
        return presets.with_measured(values, known, {"beta_p": 1.0, "ridge_p": ridge})

    def _clip(self, preset: str | None) -> float:
        """β̄. A feature function only approximates V, and under a loose clip the backups diverge."""
        if preset != "auto":
            return presets.PRACTICAL_BETA_CLIP
        loose = max(presets.PRACTICAL_BETA_CLIP, float(self.known.horizon))
        return loose if self.known.numbers_states else 1.0

    def _of_the_analysis(self, shared: Values, delta: float) -> Values:
        known = self.known
        draws = shared["ensemble_size"] * presets.planned_episodes(known)
        # |φᵀ(θ̂ + ζ)| ≤ 1 + ‖φ‖ (‖θ̂ − θ‖ + ‖ζ‖) in the norms of Λ⁻¹ and Λ, for all mK draws.
        largest_normal = math.sqrt(known.dim * (1 if shared["tied"] else known.horizon))
        largest_normal += math.sqrt(2 * math.log(draws / delta))
        beta_clip = 1 + shared["beta_r"] * (1 + largest_normal) / math.sqrt(shared["ridge_r"])
        beta_p = known.dim * known.horizon * beta_clip
        return {"beta_p": beta_p, "beta_clip": beta_clip, "ridge_p": 1.0}

    def build(self, seed: np.random.SeedSequence) -> EnsembleLearner:
        return self.assembly(seed).ridge_value_iteration()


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
    scaled_features: bool | None = None


class _Greedy(RELSVIBlueprint, of=Greedy):
    tuned = ("ridge_p", "ridge_r")

    def defaults(self, given: object) -> Values:
        known = self.known
        return {"ridge_r": float(known.horizon), "ridge_p": presets.optimistic_ridge(known)}
