"""The values that a preset fills in. Nothing else depends on which preset was chosen.

Where the analysis gives only the order of a constant, its factor is 1.
"""

import math
from typing import Any

from ..errors import InputError
from .knowledge import Knowledge

PRACTICAL_BETA_CLIP = 10.0
PRACTICAL_RIDGE_P = 0.05

_POSTER: dict[str, Any] = {
    "tied": False,
    "reward_features": "pair",
    "reward_regression": "ridge",
    "transition_widths": "elliptical",
    "centred_rewards": False,
}
_AUTO: dict[str, Any] = {
    "tied": None,
    "reward_features": None,
    "reward_regression": "adaptive",
    "transition_widths": "bernstein",
    "centred_rewards": True,
}


def choices(algorithm: Any) -> dict[str, Any]:
    """The parameters that shape what a learner is told. None leaves one to the model."""
    preset = _AUTO if getattr(algorithm, "preset", None) == "auto" else _POSTER
    given = {name: getattr(algorithm, name, None) for name in preset}
    return preset | {name: value for name, value in given.items() if value is not None}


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


def shared(known: Knowledge, given: Any, auto_hold: float) -> dict[str, Any]:
    """What RE-LSVI and REPO have in common, under the preset of the settings `given`."""
    values = choices(given)
    if values["tied"] is None:
        values["tied"] = known.stationary
    if values["reward_features"] is None:
        values["reward_features"] = known.reward_form if known.features is None else "pair"
    ridge = given.ridge_r or float(known.horizon)
    values |= {"ensemble_size": ensemble_size(given.delta), "ridge_r": ridge, "hold": 0.0}
    if given.preset == "auto":
        return values | {"hold": auto_hold, "growth": True}
    if given.preset == "practical":
        return values
    members = given.ensemble_size or ensemble_size(given.delta, planned_episodes(known))
    beta_r = _confidence_radius(known, given.delta, ridge, values["tied"])
    # The analysis's constants have their logarithms already.
    return values | {"ensemble_size": members, "beta_r": beta_r, "growth": False}


def with_measured(
    values: dict[str, Any], known: Knowledge, of_widths: dict[str, float]
) -> dict[str, Any]:
    """Under any preset, a constant that multiplies what the data say has a value of its own."""
    if values["reward_regression"] == "adaptive":
        # In a table, nothing but noise leads back to a pair whose reward began unluckily.
        # A ridge of 4σ̂² is a prior deviation of ½ a step.
        values = values | {"beta_r": 1.0 if known.features is None else 0.5, "ridge_r": 4.0}
    return values | of_widths if values["transition_widths"] == "bernstein" else values


def _confidence_radius(known: Knowledge, delta: float, ridge: float, tied: bool) -> float:
    """The self-normalised bound on ‖θ − θ̂‖ in the norm of Λ, for ‖θ_h‖ ≤ √d."""
    horizon = known.horizon
    coordinates = known.dim * (1 if tied else horizon)
    squared_row_norm = horizon**2 if tied else horizon
    growth = math.log1p(planned_episodes(known) * squared_row_norm / (ridge * coordinates))
    deviation = horizon / 2  # of a total in [0, H], by Hoeffding's lemma
    noise = deviation * math.sqrt(2 * math.log(1 / delta) + coordinates * growth)
    return noise + math.sqrt(ridge * coordinates)
