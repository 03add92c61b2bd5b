"""Bringing a stored state of an earlier format to today's, one format at a time."""

from ..archives import Arrays
from ..learners.blueprint import Blueprint
from .format_1 import states as format_1
from .format_2 import states as format_2


def upgraded_state(state: Arrays, version: int, blueprint: Blueprint, episodes: int) -> Arrays:
    if version == 1:
        name = blueprint.algorithm.name
        state = format_1.convert_state(state, name, blueprint.values, blueprint.known)
    if version <= 2:
        state = format_2.convert_state(state, blueprint.values, blueprint.known, episodes)
    return state
