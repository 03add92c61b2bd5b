"""A checkpoint of format 1, made ready to be continued."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.state import require

from ...learners.blueprint import Blueprint
from ..checkpoint import Checkpoint
from .states import convert_state

EPISODES_REPLAYED = 200

# Plays up to some episode counts, and returns the curves at those.
Replay = Callable[[Ints], dict[str, Floats]]


def converted(stored: Checkpoint, blueprint: Blueprint, replay: Replay) -> Checkpoint:
    state = stored.state
    if state is not None:
        state = convert_state(state, blueprint.algorithm.name, blueprint.values, blueprint.known)
    if blueprint.is_built_in:
        _check_opening(stored, replay)
    return replace(stored, state=state, version=2)


def _check_opening(stored: Checkpoint, replay: Replay) -> None:
    """The same seed plays the same episodes, so the experiment must repeat the first ones."""
    points = stored.points[stored.points <= EPISODES_REPLAYED]
    curves = replay(np.union1d(points, [1]))
    require(curves.keys() == stored.curves.keys(), "it has other curves than this experiment")
    regret = curves["regret"][len(curves["regret"]) - len(points) :]
    is_same = np.allclose(regret, stored.curves["regret"][: len(points)], rtol=1e-6, atol=1e-9)
    require(is_same, "its first episodes are not those of this experiment")
