"""Going on from the statistics of an earlier format: in today's arrays, but in their own basis."""

from ..archives import Arrays
from ..learners.blueprint import Blueprint
from ..learners.defaults import Resolver
from ..learners.settings import Algorithm
from ..models.bases import FindBasis, shrunk, whitened
from ..models.model import Model
from .format_1 import states as format_1
from .format_2 import states as format_2
from .format_3 import states as format_3
from .format_3.records import by_columns


def upgraded_state(
    state: Arrays, version: int, blueprint: Blueprint, episodes: int, model: Model | None = None
) -> Arrays:
    """An agent's state has no `model`."""
    if version == 1:
        name = blueprint.algorithm.name
        state = format_1.convert_state(state, name, blueprint.values, blueprint.known)
    if version <= 2:
        state = format_2.convert_state(state, blueprint.values, blueprint.known, episodes)
    if version <= 3:
        state = format_3.convert_state(state, blueprint.values, blueprint.known)
        state = format_3.convert_hindsight(state, model) if model else state
    return state


def basis_of(algorithm: Algorithm, whitens: bool) -> FindBasis:
    """How a learner's basis is found. Work from before format 4 never `whitens`."""
    if not (hasattr(algorithm, "scaled_features") and Resolver(algorithm).scaled_features):
        return shrunk
    return whitened if whitens else by_columns
