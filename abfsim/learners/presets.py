"""Constants that the presets share. Where the analysis gives only an order, the factor is 1."""

import math
from typing import Any

from ..errors import InputError
from .knowledge import Knowledge

PRACTICAL_BETA_CLIP = 10.0
PRACTICAL_RIDGE_P = 0.05
# Each multiplies what the data say. A ridge of 4σ̂² is a prior deviation of ½ a step.
_AUTO: dict[str, Any] = {"beta_p": 1.0, "ridge_r": 4.0, "growth": True}


def optimistic_ridge(known: Knowledge) -> float:
    """A λ_p that the practical bonus outweighs.

    The ridge shrinks φᵀψ̂V by up to √λ_p ‖ψV‖ ‖φ‖, with ‖ψV‖ ≤ B√d, and the bonus is B‖φ‖/4.
    Under a larger ridge, a direction that was rarely tried can look bad for ever.
    """
    return PRACTICAL_RIDGE_P / known.dim


def ensemble_size(delta: float, episodes: int = 1) -> int:
    """m = ⌈9 ln(K/δ)⌉ makes some member optimistic in each of K episodes, but for a chance δ."""
    return math.ceil(9 * math.log(episodes / delta))


def planned_episodes(known: Knowledge) -> int:
    if known.planned_episodes is None:
        raise InputError("preset='theory' depends on the number of episodes: give planned_episodes")
    return known.planned_episodes


def shared(known: Knowledge, given: Any) -> dict[str, Any]:
    """What RE-LSVI and REPO have in common, under the preset of the settings `given`."""
    if given.preset == "auto":
        return _AUTO | {
            # In a table, nothing but noise leads back to a pair whose reward began unluckily.
            "beta_r": 1.0 if known.features is None else 0.5,
            "ensemble_size": ensemble_size(given.delta),
            "tied": known.stationary,
            "reward_features": known.reward_form if known.features is None else "pair",
        }
    ridge = given.ridge_r or float(known.horizon)
    if given.preset == "practical":
        return {"ensemble_size": ensemble_size(given.delta), "ridge_r": ridge}
    members = given.ensemble_size or ensemble_size(given.delta, planned_episodes(known))
    beta_r = _confidence_radius(known, given.delta, ridge, given.tied)
    return {"ensemble_size": members, "ridge_r": ridge, "beta_r": beta_r}


def _confidence_radius(known: Knowledge, delta: float, ridge: float, tied: bool) -> float:
    """The self-normalised bound on ‖θ − θ̂‖ in the norm of Λ, for ‖θ_h‖ ≤ √d."""
    horizon = known.horizon
    coordinates = known.dim * (1 if tied else horizon)
    squared_row_norm = horizon**2 if tied else horizon
    growth = math.log1p(planned_episodes(known) * squared_row_norm / (ridge * coordinates))
    deviation = horizon / 2  # of a total in [0, H], by Hoeffding's lemma
    noise = deviation * math.sqrt(2 * math.log(1 / delta) + coordinates * growth)
    return noise + math.sqrt(ridge * coordinates)
