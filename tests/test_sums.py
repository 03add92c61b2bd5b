"""A held learner makes the same of a block's sums as of its trajectories."""

import copy
from collections import Counter

import numpy as np
import pytest

from abfsim_kernels import stepwise
from abfsim_kernels.exchange.sums import BlockSums, RewardSums
from abfsim_kernels.jit.compiling import entry_point
from abfsim_kernels.state import export_part
from tests import instances
from tests.lockstep import HeldLockstep, assert_close, dense_root


@entry_point
def observe_sums(held, sums):
    held.observe_sums(sums)


def sums_of(run, rows):
    horizon, dim, tied = run.env.horizon, run.features.shape[2], run.parameters["tied"]
    segments = len(rows[0][-1])
    starts = np.arange(segments + 1) * horizon // segments
    rewards = RewardSums(*((1, dim) if tied else (segments, int(np.diff(starts).max()) * dim)))
    sums, moves = BlockSums(rewards, horizon, len(rows)), Counter()
    for count, states, actions, totals, squares in rows:
        sums.episodes[0] += count
        for step, action in enumerate(actions):
            moves[step, states[step], action, states[step + 1]] += count
        features = run.features[states[:-1], actions]
        for segment, steps in enumerate(np.split(features, starts[1:-1])):
            row, group = (steps.sum(axis=0), 0) if tied else (steps.ravel(), segment)
            rewards.rows[group] += count * (len(steps) > 0)
            rewards.grams[group, : len(row), : len(row)] += count * np.triu(np.outer(row, row))
            rewards.moments[group, : len(row)] += totals[segment] * row
            rewards.squares[0] += squares[segment]
    for (step, *move), count in moves.items():
        place = step, sums.sizes[step]
        sums.states[place], sums.actions[place], sums.next_states[place] = move
        sums.counts[place], sums.sizes[step] = count, sums.sizes[step] + 1
    return sums


def estimates(held):
    """By coordinate and by state, since their order of arrival may differ."""
    held = copy.deepcopy(held)
    rewards, dynamics = held.rewards, held.dynamics
    if hasattr(rewards, "variance"):
        yield min(rewards.moved[0], rewards.enough)
        stepwise.refit(rewards)
        yield rewards.variance
    stepwise.commit(held.new_data)
    yield rewards.estimate
    for group, size in enumerate(getattr(getattr(rewards, "covariance", None), "sizes", ())):
        order = rewards.order[rewards.group_starts[group] :][:size]
        root = dense_root(rewards.covariance, group)[:size, :size][np.argsort(order)]
        yield root @ root.T
    kept = export_part(dynamics)
    yield from (kept[name] for name in ("psi", "covariance.root", "visits") if name in kept)
    if "counts" in kept:
        yield sorted(zip(dynamics.seen_rows(), kept["successors"], kept["counts"], strict=True))


@pytest.mark.parametrize(
    ("build", "algorithm"),
    [
        (instances.linear, "re-lsvi:hold=40"),
        (lambda: instances.linear(dim=9, horizon=5), "re-lsvi:hold=40,segments=2"),
        (instances.stationary_linear, "re-lsvi:hold=40,tied=true,segments=2"),
        (instances.linear, "re-lsvi:hold=40,preset=auto"),
        (instances.ending, "re-lsvi:hold=40,segments=2"),
        (instances.ending, "re-lsvi:hold=40,preset=auto,reward_features=pair"),
        (instances.ending, "ucbvi:hold=40"),
        (instances.ending, "ucbvi:hold=40,tied=true"),
    ],
)
def test_sums_give_the_estimates_of_their_episodes(build, algorithm):
    run, kept_plans = HeldLockstep(build(), algorithm, 1500), 0
    for _ in run:
        twin = copy.deepcopy(run.held)
        observe_sums(twin, sums_of(run, run.rows_with_squares()))
        assert (twin.episodes, twin.keeps_plan) == (run.held.episodes, run.held.keeps_plan)
        kept_plans += twin.keeps_plan[0]
        for found, expected in zip(estimates(twin), estimates(run.held), strict=True):
            assert_close(found, expected)
    assert kept_plans > 3 < run.plans()
