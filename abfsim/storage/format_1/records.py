"""Format 1's JSON, and the defaults under which it was written."""

import itertools
import math
from typing import Any

from ...learners.knowledge import Knowledge

_ESTIMATES = {"tied": False, "segments": 1}
_ENSEMBLE = {"preset": "practical", "delta": 0.05, "ensemble_size": None, "ridge_r": None}
_ENSEMBLE |= {"beta_r": None, "beta_p": None, **_ESTIMATES}
_REPO = _ENSEMBLE | {"ridge_p": 1.0, "eta_policy": None, "eta_hedge": None, "warmup": None}
_REPO |= {"selector": "hedge", "known_threshold": 0.5}
_LABELS = {"ridge_r": 1.0, "tied": False, "scale": 4.0, "offset": None}
# None stands for a value that depends on the problem.
_SETTINGS: dict[str, dict[str, Any]] = {
    "re-lsvi": _ENSEMBLE | {"beta_clip": None, "clip": "loose", "ridge_p": None},
    "greedy": {"beta_clip": 10.0, "clip": "loose", "ridge_r": None, "ridge_p": None, **_ESTIMATES},
    "repo": _REPO,
    "repo-tabular": _REPO,
    "ucbvi-ts": dict.fromkeys(("beta_r", "beta_p", "ridge_r"))
    | {"known_model": False, "switch_factor": 1.0},
    "label-ucbvi": _LABELS | {"beta_r": 0.5, "beta_p": 0.25},
    "label-ts": _LABELS | {"beta_r": 2.0, "beta_p": 0.75},
    "pr-lsvi": {"beta_r": 2.0, "beta_p": 0.5, "ridge_r": 1.0, "ridge_p": 0.05}
    | {"truncation": 0.5, "query_threshold": 0.0, "tied": False},
    "lsvi-ucb": {"beta_p": None, "ridge_p": None, "tied": False},
    "rlsvi": {"beta_r": None, "ridge_p": 0.05, "tied": False},
    "ucbvi": {"beta_p": None, "tied": False},
    "psrl": {"beta_r": 0.5, "prior": 1.0, "tied": False},
}
_WRAPPER_SETTINGS = {"delta": 0.05, "ensemble_size": None, "eta_hedge": 30.0}


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    for experiment in stored["experiments"].values():
        experiment |= {"defaulted": None, "counts_queries": experiment["feedback"] == "preferences"}
        experiment |= {"instance_of": None, "board": None}
    return stored | {"reference": None}


def search(stored: dict[str, Any]) -> dict[str, Any]:
    groups: dict[str, Any] = {"model": {}, "parameter": {}, "option": {}, "tuning": {}}
    for key, value in stored["search"].items():
        if key != "algorithm":
            group, name = key.split(" ", 1)
            groups[group][name] = value
    experiment = {
        "algorithm": stored["search"]["algorithm"],
        "model": groups["model"],
        "parameters": groups["parameter"],
        "defaulted": None,
        "options": groups["option"],
        "episodes": groups["tuning"]["episodes"],
    }
    # A run that was lost, with its worker for example, was scored 1e300. Those are tried again.
    trials = list(itertools.takewhile(lambda trial: trial["value"] < 1e290, stored["trials"]))
    return {"experiment": experiment, "budget": groups["tuning"], "trials": trials}


def agent(stored: dict[str, Any]) -> dict[str, Any]:
    """An agent that had seen no state yet stored only the settings that its user changed."""
    parameters = stored["parameters"] or _SETTINGS[stored["algorithm"]] | stored["settings"]
    return stored | {"parameters": parameters, "is_shifted": True}


def defaulted_parameters(
    algorithm: str, parameters: dict[str, Any], episodes: int, known: Knowledge
) -> list[str]:
    """The parameters that had the default of their time. Format 1 does not say who chose them."""
    settings = _SETTINGS.get(algorithm, _WRAPPER_SETTINGS)
    constants = {name: value for name, value in settings.items() if value is not None}
    defaults = _derived(algorithm, constants | parameters, episodes, known) | constants
    return [
        name
        for name, value in parameters.items()
        if name not in settings
        or value == defaults.get(name)
        or (isinstance(value, float) and math.isclose(value, defaults.get(name, math.nan)))
    ]


def _derived(name: str, values: dict[str, Any], episodes: int, known: Knowledge) -> dict[str, Any]:
    horizon, dim, bound = known.horizon, known.dim, known.total_bound
    is_repo, delta = name.startswith("repo"), values.get("delta", 0.05)
    derived = {"ridge_r": horizon, "offset": horizon / 2}
    if values.get("preset") != "theory":
        noise = {"re-lsvi": math.sqrt(bound) / 4, "rlsvi": bound / 4}
        return derived | {
            "ensemble_size": math.ceil(9 * math.log(1 / delta)),
            "beta_r": noise.get(name, math.sqrt(bound) / 2),
            "beta_p": 0 if values.get("known_model") else bound / 10 if is_repo else bound / 4,
            "beta_clip": 10,
            "ridge_p": 0.05 / dim,
            "eta_policy": 30,
            "eta_hedge": 30,
            "warmup": 0,
        }
    ridge, coordinates = values["ridge_r"], dim * (1 if values["tied"] else horizon)
    row_norm = horizon**2 if values["tied"] else horizon
    growth = math.log1p(episodes * row_norm / (ridge * coordinates))
    radius = horizon / 2 * math.sqrt(2 * math.log(1 / delta) + coordinates * growth)
    radius += math.sqrt(ridge * coordinates)
    normal = math.sqrt(2 * math.log(values["ensemble_size"] * episodes / delta))
    beta_clip = 1 + radius * (1 + math.sqrt(coordinates) + normal) / math.sqrt(ridge)
    return derived | {
        "ensemble_size": math.ceil(9 * math.log(episodes / delta)),
        "beta_r": radius,
        "beta_p": dim * horizon * (1 if is_repo else beta_clip),
        "beta_clip": beta_clip,
        "ridge_p": 1,
        "eta_policy": math.sqrt(dim / (horizon * episodes)),
        "eta_hedge": math.sqrt(dim / (horizon * episodes)),
        "warmup": math.ceil(math.sqrt(episodes)) if name == "repo" else 0,
    }
