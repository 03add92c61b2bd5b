"""Entry points for driving a learner one call at a time, on the loop's own kernels."""

import math
from typing import Any

from .arrays import BLOCK, Bits, Floats
from .compiling import entry_point
from .episode import Episode
from .history_tree import HistoryTree
from .lanes import fma, full_block, load, store
from .linear_dynamics import LinearDynamics, store_state
from .policies import HistoryPolicy, Policy, draw_action
from .selectors import best_member, hedge_member


@entry_point
def plan(learner: Any, start: int) -> None:
    learner.plan(start)


@entry_point
def act(learner: Any, step: int, first: int, stop: int, stream: Bits) -> int:
    """Write a step's policy for the states in [first, stop), and draw an action at the first."""
    learner.write_policy(range(step, step + 1), range(first, stop))
    return draw_action(learner.policy, step, first, 0, stream)


@entry_point
def observe(learner: Any, episode: Episode) -> None:
    learner.observe(episode)


@entry_point
def place_states(dynamics: LinearDynamics, episode: Episode, capacity: int) -> None:
    """Find a slot for each state that an episode reached, where states are known only by features.

    A state shares the slot of an identical one. Once `capacity` states are stored, it shares
    that of the nearest.
    """
    _, actions, dim = dynamics.catalogue.shape
    distances = dynamics.table.bonus[0]
    for step in range(1, episode.length[0] + 1):
        state = episode.states[step]
        if state < 0:
            continue
        nearest, smallest = 0, math.inf
        for first in range(BLOCK, dynamics.next_slot[0], BLOCK):
            squares = full_block(0.0)
            for action in range(actions):
                for j in range(dim):
                    stored = load(dynamics.features, (first // BLOCK, action, j, 0))
                    difference = stored - dynamics.catalogue[state, action, j]
                    squares = fma(difference, difference, squares)
            store(distances, (0,), squares)
            for slot in range(first, min(first + BLOCK, dynamics.next_slot[0])):
                if distances[slot - first] < smallest:
                    nearest, smallest = slot, distances[slot - first]
        if smallest > 0.0 and dynamics.next_slot[0] < BLOCK + capacity:
            store_state(dynamics, state)
        else:
            dynamics.slot_of[state] = nearest


@entry_point
def choose_best(values: Floats) -> int:
    return best_member(values)


@entry_point
def choose_by_hedge(summed_values: Floats, eta: float, stream: Bits, cumulative: Floats) -> int:
    return hedge_member(summed_values, eta, stream, cumulative)


@entry_point
def maximise_tree(tree: HistoryTree, bonus: Floats, start: int, policy: HistoryPolicy) -> float:
    return tree.maximise(bonus, start, policy)


@entry_point
def score_policy(tree: HistoryTree, policy: Policy, start: int) -> float:
    return tree.expected_score(policy, start)
