"""The held peers do the work they are timed on: each plan agrees with the slow references."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import chisquare

from bench.peers import held_common, jax_held, numpy_held
from bench.peers.common import START_STATE
from bench.test_peers import (
    HORIZON,
    PARAMETERS,
    assert_centred,
    assert_close,
    linear_model,
    quick_compilation,  # noqa: F401 (an automatic fixture)
    relsvi_reference,
    repo_reference,
)
from tests.reference.estimators import ENDED
from tests.reference.held import HeldREPO, HeldValueIteration, growth_factor

HELD = PARAMETERS | {"hold": 0.25, "growth": True}
EPISODES = 2500  # the betas grow from e^7 on
MODEL = linear_model()
N_STATES, N_ACTIONS, DIMENSION = MODEL.features.shape

each_library = pytest.mark.parametrize("peers", [numpy_held, jax_held], ids=["numpy", "jax"])


@pytest.fixture(autouse=True)
def small_panels(monkeypatch):
    """Short runs must cross the edges of batches, panels and strips too."""
    monkeypatch.setattr(numpy_held, "BATCH", 48)
    monkeypatch.setattr(numpy_held, "PANEL", 10)
    monkeypatch.setattr(jax_held, "PANELS", (16, 4))
    monkeypatch.setattr(jax_held, "STRIP", 10)


def probabilities(policy):
    """Return a peer's policy as [H, S, A]."""
    return np.eye(N_ACTIONS)[policy] if policy.ndim == 2 else policy.transpose(0, 2, 1)


def rows_of(rollouts):
    """Return one row for each episode. The peers do not draw the last state, which is worth 0."""
    episodes = zip(*(field.T for field in rollouts), strict=True)
    return [(1, [*states, ENDED], pairs // N_STATES, [total]) for pairs, states, total in episodes]


def assert_same_totals(peer, reference, regret):
    assert (peer.episodes, peer.plans) == (reference.episodes, reference.plans)
    assert_close(peer.regret, regret)


def check_relsvi_plan(peer, reference):
    """Replay the peer's next plan in the reference, and return its regret."""
    plan = peer.play_plan()
    expected = reference.plan(START_STATE, plan.noise.swapaxes(0, 1))
    assert_close(plan.member_values, expected.values)
    assert plan.member == expected.chosen
    assert_close(probabilities(plan.policy), expected.policy)
    rows = rows_of(peer.last_rollouts(plan))
    while not reference.is_due:
        n = reference.block_length()
        reference.observe_block(rows[:n])
        del rows[:n]
    assert not rows
    return plan.length * MODEL.regret(expected.policy)


@each_library
def test_relsvi_matches_the_reference(peers):
    peer, regret, causes = peers.RELSVI(*MODEL, HELD, seed=1), 0, set()
    reference = HeldValueIteration(relsvi_reference(MODEL), HELD["hold"], growth=True)
    while peer.episodes < EPISODES:
        regret += check_relsvi_plan(peer, reference)
        assert_same_totals(peer, reference, regret)
        moved = reference.current.movements() >= HELD["hold"]
        causes.add((moved[0], moved[1:].any()))
    assert reference.factor > 1
    assert causes >= {(True, False), (False, True)}


@each_library
def test_relsvi_takes_back_what_it_played_too_early(peers):
    peer = peers.RELSVI(*MODEL, HELD, seed=1)
    reference = HeldValueIteration(relsvi_reference(MODEL), HELD["hold"], growth=True)
    while peer.episodes < 200:
        if peers is numpy_held:
            peer.last_length = 512
        else:
            peer.state = peer.state._replace(plan=peer.state.plan._replace(length=np.int64(512)))
        check_relsvi_plan(peer, reference)


@each_library
def test_repo_matches_the_reference(peers):
    peer, regret, previous_noise = peers.REPO(*MODEL, HELD, seed=1), 0, None
    reference = HeldREPO(repo_reference(MODEL), HELD["hold"], growth=True)
    member_residuals = []
    while peer.episodes < EPISODES // 3:
        plan = peer.play_plan()
        expected = reference.plan(START_STATE, plan.noise.swapaxes(0, 1), plan.member)
        assert expected.new_epoch != np.array_equal(plan.noise, previous_noise)
        assert_close(plan.member_values, expected.values)
        assert_close(probabilities(plan.policy), expected.policy)
        regret += plan.length * MODEL.regret(expected.policy)
        reference.observe_block(rows_of(peer.last_rollouts(plan)))
        assert_same_totals(peer, reference, regret)
        member_residuals.append(expected.hedge[plan.member] - expected.hedge @ expected.hedge)
        previous_noise = plan.noise
    assert 1 < reference.learner.epochs < reference.plans < reference.episodes
    assert_centred(member_residuals)


@each_library
@pytest.mark.parametrize("algorithm", ["RELSVI", "REPO"])
def test_noise_has_the_grown_covariance(peers, algorithm):
    peer, previous_noise, whitened = getattr(peers, algorithm)(*MODEL, HELD, seed=2), None, []
    identity = np.eye(MODEL.theta.size)
    gram, own_step = 0 * identity, block_diag(*np.ones((HORIZON, DIMENSION, DIMENSION)))
    while peer.episodes < 30_000:
        episodes, plan = peer.episodes, peer.play_plan()
        if not np.array_equal(plan.noise, previous_noise):
            covariance = HELD["beta_r"] ** 2 * np.linalg.inv(gram + HELD["ridge_r"] * identity)
            if algorithm == "REPO":
                step_grams = own_step * gram + HELD["ridge_p"] * identity
                covariance += HELD["beta_p"] ** 2 * np.linalg.inv(step_grams)
            root = growth_factor(episodes) * np.linalg.cholesky(covariance)
            whitened.append(np.linalg.solve(root, plan.noise.mT.reshape(len(root), -1)))
        pairs, states, _ = peer.last_rollouts(plan)
        rows = MODEL.features[states.T, pairs.T // N_STATES].reshape(plan.length, -1)
        gram, previous_noise = gram + rows.T @ rows, plan.noise
    whitened = np.hstack(whitened)
    error = np.sqrt(2 / whitened.shape[1])
    assert_close(whitened @ whitened.T / whitened.shape[1], identity, atol=4 * error)
    assert_close(np.mean(whitened**2), 1, atol=4 * error / np.sqrt(len(whitened)))


def episode_law(policy):
    """Return the probability of each [x, a, x, a, ..., total]."""
    law = np.zeros((N_STATES, HORIZON + 1))  # the path so far, then the state and the total
    law[START_STATE, 0] = 1
    for step in range(HORIZON):
        law = law[..., None, :] * policy[step, :, :, None]
        means = MODEL.rewards[step, :, :, None]
        law = law * (1 - means) + np.roll(law, 1, axis=-1) * means
        if step < HORIZON - 1:
            law = law[..., None, :] * MODEL.transitions[step, :, :, :, None]
    return law


@pytest.mark.parametrize(
    ("peers", "n", "calls"),
    [
        (numpy_held, 200_000, 1),
        (numpy_held, numpy_held.SCALAR_EPISODES, 4000),
        (jax_held, 2**18, 1),
    ],
    ids=["numpy", "numpy-singly", "jax"],
)
@pytest.mark.parametrize("algorithm", ["RELSVI", "REPO"])
@pytest.mark.parametrize("stages", [1, 2])
def test_whole_episodes_have_the_right_law(peers, n, calls, algorithm, stages, monkeypatch):
    monkeypatch.setattr(held_common, "DIRECT_TABLE_ENTRIES", np.inf if stages == 1 else 0)
    peer, rng = getattr(peers, algorithm)(*MODEL, HELD, seed=3), np.random.default_rng(0)
    assert len(peer.widths) == stages
    policy = rng.dirichlet(np.ones(N_ACTIONS), (HORIZON, N_STATES)).transpose(0, 2, 1)
    policy = policy.argmax(axis=1) if algorithm == "RELSVI" else policy
    law = episode_law(probabilities(policy))
    counts = np.zeros(law.shape)
    for _ in range(calls):
        pairs, states, totals = peer.roll_out(policy, n)
        path = np.stack([states, pairs // N_STATES], axis=1).reshape(-1, n)
        np.add.at(counts, (*path, totals.astype(int)), 1)
    assert not counts[law == 0].any()
    expected = law * n * calls
    common = expected >= 10
    pooled = (np.append(table[common], table[~common].sum()) for table in (counts, expected))
    assert chisquare(*pooled).pvalue > 1e-4


@each_library
def test_advance_continues_the_run_that_play_plan_shows(peers):
    advanced, played = (peers.REPO(*MODEL, HELD, seed=4) for _ in range(2))
    advanced.warm_up()
    assert (advanced.episodes, advanced.plans, advanced.regret) == (0, 0, 0)
    advanced.advance(200)
    advanced.advance(200)
    assert advanced.episodes >= 400
    regret = sum(p.gap * p.length for p in (played.play_plan() for _ in range(advanced.plans)))
    assert_same_totals(advanced, played, regret)
