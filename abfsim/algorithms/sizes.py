"""The memory that a learner needs."""

import math

from abfsim_kernels.arrays import BLOCK, padded

from .. import memory
from ..problem import Problem
from .base import Algorithm, Parameters
from .parts import groups, weight_rows


def require_memory(
    algorithm: Algorithm, problem: Problem, parameters: Parameters, copies: int = 1
) -> float:
    """Refuse a learner that cannot fit. Returns the size of one."""
    size = _learner_bytes(problem, parameters, algorithm._feedback)
    tied_size = _learner_bytes(problem, parameters | {"tied": True}, algorithm._feedback)
    remedy = "Use fewer features, steps or members."
    if parameters.get("tied") is False and tied_size < size / 2:
        remedy = (
            f"If the model is the same at every step, tied=true needs about "
            f"{memory.size_text(copies * tied_size)}."
        )
    memory.require(
        copies * size, f"{algorithm} with d={problem.dim:,}, H={problem.horizon}", remedy
    )
    return size


def _learner_bytes(problem: Problem, parameters: Parameters, feedback: str) -> float:
    """The size of a learner's large arrays, worked out before any is allocated."""
    horizon, actions, dim = problem.horizon, problem.actions, problem.dim
    tied, is_one_hot = parameters.get("tied", False), problem._features is None
    policy = horizon * padded(problem.states) * actions
    if "tied" not in parameters:
        return 8.0 * policy
    steps = groups(problem, tied)
    segments = horizon if feedback == "steps" else parameters.get("segments", 1)
    if is_one_hot and segments == horizon and feedback in ("totals", "steps"):
        rewards = 2 * steps * dim
    else:
        group_count = 1 if tied else segments
        rewards = group_count * padded(math.ceil(steps / group_count) * dim) ** 2
    if feedback in ("labels", "preferences"):
        rewards = 2 * rewards + (problem.planned_episodes or 0) * horizon
    if parameters.get("switch_factor", 1) > 1:
        rewards *= 2
    slots = padded(problem._capacity or problem.states) + BLOCK
    if is_one_hot:
        dynamics = steps * dim * (problem.states + 1) * (2.5 if "prior" in parameters else 1.5)
    else:
        dynamics = steps * (slots + 2 * padded(dim)) * padded(dim) + slots * actions * dim
    columns = padded(parameters.get("ensemble_size", 1) + 3)
    members = columns * (2 * horizon * weight_rows(problem) + 2 * steps * dim + slots)
    return 8.0 * (rewards + dynamics + members + policy + steps * slots * (actions + 2))
