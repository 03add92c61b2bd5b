"""Which preset a learner gets if its user names none, and how its label says so."""

import dataclasses

from ..models.model import Model
from ..models.rewards import is_posters_setting
from .settings import Algorithm, Settings, Values, given_values

# A value of one of these is in the units of the poster's algorithm, and so asks for that.
_OF_THE_POSTER = {"beta_r", "beta_p", "ridge_r", "ridge_p"}
_OF_THE_POSTER |= {"clip", "beta_clip", "clip_factor", "clipped_values"}


def suits_auto(model: Model | None) -> bool:
    """A system without a model does, and so does every table that a user brings."""
    if model is None:
        return True
    return (model.features is None and not model.is_built_in) or not is_posters_setting(model)


def with_preset(algorithm: Settings, model: Model | None, can_hold: bool = True) -> Settings:
    """The settings with their preset named, if they have none and the model suits `auto`."""
    if getattr(algorithm, "preset", "none") is not None or not suits_auto(model):
        return algorithm
    is_variant = not type(algorithm).__module__.startswith("abfsim.")
    if is_variant or given_values(algorithm).keys() & _OF_THE_POSTER:
        changes: Values = {"preset": "practical"}
        return dataclasses.replace(algorithm, **changes)
    return as_auto(algorithm, can_hold)


def as_auto(algorithm: Settings, can_hold: bool = True) -> Settings:
    """The settings under `auto`, without those of its choices that the run would refuse."""
    given = given_values(algorithm)
    changes: Values = {"preset": "auto"} | ({} if can_hold else {"hold": 0.0})
    changes |= {"centred_rewards": False} if given.get("warmup") else {}
    return dataclasses.replace(algorithm, **changes | given)


def naming_preset(label: str, algorithm: Algorithm) -> str:
    """A label that begins with the algorithm's plain name, with its preset after that."""
    name, _, settings = label.partition(":")
    preset = getattr(algorithm, "preset", None)
    if name != algorithm.name or "preset=" in settings or preset is None:
        return label
    return f"{name}:preset={preset}{',' * bool(settings)}{settings}"


def naming_form(label: str, algorithm: Algorithm, form: str) -> str:
    """A label that begins with the algorithm's name and preset, with the rewards' form next."""
    named = f"{algorithm.name}:preset=auto"
    if not label.startswith(named) or "reward_features=" in label:
        return label
    return f"{named},reward_features={form}{label.removeprefix(named)}"
