"""Format 2's JSON, in which preset=auto stood for three choices that had no names."""

from typing import Any

_OF_AUTO = {
    "reward_regression": "adaptive",
    "transition_widths": "bernstein",
    "centred_rewards": True,
}


def settings(stored: dict[str, Any]) -> dict[str, Any]:
    """The record of an experiment or a saved agent, with auto's choices named."""
    if stored["parameters"].get("preset") == "auto":
        stored["parameters"] |= _OF_AUTO
        if stored.get("defaulted") is not None:
            stored["defaulted"] += _OF_AUTO
    return stored


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    experiments = {
        name: settings(experiment) | {"cautious_value": experiment["uniform_value"]}
        for name, experiment in stored["experiments"].items()
    }
    return stored | {"experiments": experiments}


def search(stored: dict[str, Any]) -> dict[str, Any]:
    return stored | {"experiment": settings(stored["experiment"])}
