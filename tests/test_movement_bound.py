"""The bound that lets a held plan's episodes wait: no trajectory moves a regression further."""

import itertools

import numpy as np
import pytest
from numba import njit

import abfsim
from abfsim_kernels.exchange.batch import Batch
from abfsim_kernels.held.movement_bound import MovementBound
from abfsim_kernels.held.nodes import Nodes
from abfsim_kernels.held.paths import Paths
from abfsim_kernels.state import export_state, import_state
from tests import instances
from tests.lockstep import HeldLockstep, dense_root

STATES, ACTIONS, HORIZON = 14, 2, 3
ALGORITHM = "re-lsvi:hold=0.5"


def plain(seed):
    return instances.linear(STATES, ACTIONS, 4, HORIZON, seed), None


def signed(seed):
    env, _ = plain(seed)
    return env, env.features @ np.linalg.qr(np.random.default_rng(seed).normal(size=(4, 4)))[0]


def sticky(seed, most_leak=0.02):
    """Episodes seldom change sides, so one that does is far more telling than its steps are."""
    sides = np.eye(2)[np.arange(STATES) % 2]
    leaks = np.random.default_rng(seed).uniform(0, most_leak, (STATES, ACTIONS, 1))
    features = (1 - leaks) * sides[:, None] + leaks / 2
    psi, initial = sides.T / sides.sum(axis=0)[:, None], np.full(STATES, 1 / STATES)
    return abfsim.LinearMDP(features, psi, np.array([0.2, 0.7]), HORIZON, initial=initial), None


def leaky(seed):
    """The first factor is too small here, and must rise."""
    return sticky(seed, most_leak=0.4)


@njit
def measure(bound, batch):
    bound.nodes.paths.add(batch)
    bound.measure(0.0)


def bound_of(bound, pairs):
    """That of one trajectory, apart from the run's own paths."""
    batch, paths = Batch(1, HORIZON, 1), Paths(1, HORIZON, STATES, ACTIONS)
    batch.size[0] = 1
    batch.states[:-1, 0], batch.actions[:, 0] = np.divmod(pairs, ACTIONS)
    nodes = Nodes(paths, bound.nodes.pair_features)
    own = MovementBound(bound.pending, bound.transitions, nodes, bound.hold)
    own.factor[:] = bound.factor
    measure(own, batch)
    return own.value[0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("build", [plain, signed, sticky, leaky])
def test_where_it_is_proven_it_holds_for_the_worst_trajectory(build, seed):
    env, features = build(seed)
    run = HeldLockstep(env, ALGORITHM, 3000, features)
    rows = run.learner.dynamics.store.catalogue.reshape(STATES * ACTIONS, -1)
    every = np.array(list(itertools.product(range(len(rows)), repeat=HORIZON)))
    bound, proven = run.held.new_data.bound, 0
    for block in run:
        if block.length == 2 and run.held.episodes[0] > 500 and bound.verdict[0] > 0:
            proven += 1
            root = dense_root(run.learner.rewards.covariance)
            moved = ((rows[every].reshape(len(every), -1) @ root) ** 2).sum(axis=1)
            step_roots = run.held.new_data.transitions.roots[:, : rows.shape[1]]
            by_step = (np.einsum("nhi,hij->nhj", rows[every], step_roots) ** 2).sum(axis=(1, 2))
            worst = np.argmax(moved / by_step)
            assert bound_of(bound, every[worst]) >= max(moved[worst], by_step[worst])
        run.rows()
    assert proven == 0 if build is sticky else proven > (2 if build is leaky else 10)
    assert (bound.factor[0] < 2) == (build in (plain, signed))


def noisy(seed):
    """One start, and totals whose sum depends on their order."""
    env, _ = plain(seed)
    return abfsim.LinearMDP(env.features, env.psi, env.theta, HORIZON, noise="gaussian"), None


@pytest.mark.parametrize("build", [leaky, noisy])
def test_a_run_that_is_resumed_while_episodes_wait_is_an_undisturbed_one(build):
    def state_of(run):
        return export_state(**run.simulation._parts())

    run, resumptions = HeldLockstep(build(0)[0], ALGORITHM, 3000), []
    for _ in run:
        data = run.held.new_data
        if data.paths.size[0] > 0 and data.bound.is_below_hold():
            resumptions.append(resumed := HeldLockstep(run.env, ALGORITHM, 3000))
            import_state(state_of(run), run.held.episodes[0], **resumed.simulation._parts())
        run.rows()
    assert len(resumptions) > 20
    for resumed in resumptions[::5]:
        for _ in resumed:
            resumed.rows()
        np.testing.assert_equal(state_of(resumed), state_of(run))
