"""The values that a preset fills in. Nothing else depends on which preset was chosen.

Where the analysis gives only the order of a constant, its factor is 1.
"""

import dataclasses
import math
from typing import Any

from ..errors import InputError
from .knowledge import Knowledge
from .settings import Settings, Values, defaulted_names, values_of

DELTA = 0.05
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
_NO_CONSTANTS = {"tied", "segments", "hold", "reward_features", "scaled_features"}


def lets_model_decide(algorithm: Any) -> bool:
    """Whether it has presets, and its user chose none of them, no constant and no part."""
    given = values_of(algorithm).keys() - defaulted_names(algorithm)
    is_ours = type(algorithm).__module__.startswith("abfsim.")
    return is_ours and hasattr(algorithm, "preset") and given <= _NO_CONSTANTS


def as_auto(algorithm: Settings, can_hold: bool = True) -> Settings:
    changes: Values = {"preset": "auto"}
    if not can_hold and values_of(algorithm)["hold"] is None:
        changes["hold"] = 0.0
    return dataclasses.replace(algorithm, **changes)


def choices(algorithm: Any) -> dict[str, Any]:
    """The parameters that shape what a learner is told. None leaves one to the model."""
    name = getattr(algorithm, "preset", None)
    # A given ridge is in the features' own units, and so is what the analysis assumes of θ.
    ridges = [getattr(algorithm, ridge, None) for ridge in ("ridge_r", "ridge_p")]
    scales = hasattr(algorithm, "scaled_features") and name != "theory" and not any(ridges)
    preset = (_AUTO if name == "auto" else _POSTER) | {"scaled_features": scales}
    given = {name: getattr(algorithm, name, None) for name in preset}
    return preset | {name: value for name, value in given.items() if value is not None}


def floor_factors(given: Any, noise: float, spread: float) -> Values:
    """These factors, but 0 for a β that was given. A learner's only β has both floors."""
    betas = [getattr(given, name) for name in ("beta_r", "beta_p") if hasattr(given, name)]
    return {
        "noise_factor": noise if betas[0] is None else 0.0,
        "spread_factor": spread if betas[-1] is None else 0.0,
    }


def widens_pairs(values: Values, known: Knowledge) -> bool:
    """Whether `spread_factor` acts on single pairs' widths, where it takes another value."""
    return values["transition_widths"] == "bernstein" and known.features is None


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
    ridge, delta = given.ridge_r or float(known.horizon), given.delta or DELTA
    values |= {"preset": "practical", "delta": delta, "ensemble_size": ensemble_size(delta)}
    values |= {"ridge_r": ridge, "hold": 0.0}
    if given.preset == "auto":
        return values | {"hold": auto_hold, "growth": True}
    if given.preset != "theory":
        return values
    members = given.ensemble_size or ensemble_size(delta, planned_episodes(known))
    beta_r = _confidence_radius(known, delta, ridge, values["tied"])
    # The analysis's constants have their logarithms already.
    values |= {"growth": False, "noise_factor": 0.0, "spread_factor": 0.0}
    return values | {"ensemble_size": members, "beta_r": beta_r}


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
