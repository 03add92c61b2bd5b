"""Held learners against their references, on the same noise and block sums."""

from dataclasses import replace

import numpy as np
import pytest

import abfsim
from tests import instances, test_relsvi, test_repo
from tests.lockstep import TOLERANCE, HeldLockstep, assert_close, assert_greedy, dense_root
from tests.reference import per_step
from tests.reference.held import HeldREPO, HeldValueIteration
from tests.reference.ucbvi_ts import UCBVITS

# The first plans often, on a few rows. The second has blocks long enough for every kind of sum.
HOLDS = [(0.25, 25), (6, 3000)]
UNREAD = ("hold", "growth", "noise_factor", "spread_factor", "scaled_features")


def follow(run, reference, check_plan):
    regret = 0.0
    for block in run:
        assert block.is_new == reference.is_due
        if block.is_new:
            betas = run.learner.betas
            assert_close(betas.reward[0], reference.factor * run.parameters.get("beta_r", 0))
            assert_close(betas.steps, reference.factor * run.parameters.get("beta_p", 0))
            check_plan(block)
        assert block.length == reference.block_length()
        regret += block.length * run.expected_gap(block.policy)
        assert_close(block.regret, regret)
        reference.observe_block(run.rows())
    assert run.held.plans[0] == reference.plans > 3


def follow_relsvi(run):
    fit = (learner := test_relsvi.new_reference(run)).estimators
    reference = HeldValueIteration(learner, **run.pick("hold", "growth"))
    bound = run.env.horizon * run.parameters["beta_clip"]
    limits = {"loose": (-bound, bound), "tight": (0, run.env.horizon), "none": (-np.inf, np.inf)}

    def check_plan(block):
        plan = reference.plan(block.start, run.noise())
        assert_close(block.estimate, fit.reward_estimate())
        assert_close(block.values, np.clip(plan.values, *limits[run.parameters["clip"]]))
        assert plan.values[block.chosen] >= plan.values.max() - TOLERANCE
        assert_greedy(block.policy, plan.q[block.chosen])
        if run.parameters["segments"] == 1 and hasattr(rewards := run.learner.rewards, "order"):
            root, order = dense_root(rewards.covariance), np.ix_(rewards.order, rewards.order)
            assert_close(root @ root.T, learner.noise_covariance(1.0)[order])

    follow(run, reference, check_plan)


def follow_repo(run, *kind, **own):
    learner = test_repo.new_reference(run, *kind, **own)
    reference = HeldREPO(learner, **run.pick("hold", "growth"))

    def check_plan(block):
        plan = reference.plan(block.start, run.noise(), block.chosen)
        assert_close(block.estimate, learner.estimators.reward_estimate())
        if plan.warming_up:
            assert_greedy(block.policy, plan.q)
            return
        assert run.learner.began_epoch[0] == plan.new_epoch
        cumulative = run.learner.selector.cumulative
        assert_close(np.diff(cumulative, prepend=0) / cumulative[-1], plan.hedge)
        assert_close(block.values, plan.values)
        assert_close(block.policy, plan.policy)

    follow(run, reference, check_plan)
    assert 3 <= learner.epochs < reference.plans < run.episodes
    return learner


RELSVI_CASES = [
    name for name, (_, own) in test_relsvi.CASES.items() if own.get("ensemble_size", 27) == 27
]


@pytest.mark.parametrize(("hold", "episodes"), HOLDS)
@pytest.mark.parametrize("case", RELSVI_CASES)
def test_held_relsvi(case, hold, episodes):
    build, settings = test_relsvi.CASES[case]
    follow_relsvi(HeldLockstep(build(), abfsim.RELSVI(hold=hold, **settings), episodes))


def test_relsvi_with_more_pairs_in_a_plan_than_it_lists():
    env = instances.linear(states=700, actions=2, dim=9, horizon=2)
    env = abfsim.LinearMDP(env.features, env.psi, env.theta, initial=np.full(700, 1 / 700))
    follow_relsvi(HeldLockstep(env, "re-lsvi:hold=30", 4000))


@pytest.mark.parametrize("name", ["re-lsvi", "repo"])
def test_blocks_that_are_summed_by_sorting_their_paths(name, monkeypatch):
    """The longest overflow the list of paths. Features fill one, two and three vectors."""
    monkeypatch.setattr("abfsim_kernels.held.path_sums._MOST_PATHS", 1056)
    if name == "re-lsvi":
        env = instances.linear(states=25, actions=2, dim=17, horizon=3)
        follow_relsvi(HeldLockstep(env, "re-lsvi:hold=40", 7000))
    else:
        env = instances.linear(states=25, actions=2, dim=5, horizon=7)
        rare_epochs = abfsim.REPO(hold=3, eta_policy=0.02, eta_hedge=0.02, ridge_r=1e3, ridge_p=500)
        follow_repo(HeldLockstep(env, rare_epochs, 7000))


@pytest.mark.parametrize("initial", [np.eye(9)[0], np.full(9, 1 / 9)], ids=["one start", "many"])
def test_blocks_that_are_summed_by_counting_their_paths(initial):
    env = instances.linear(states=9, actions=2, dim=9, horizon=10)
    env = abfsim.LinearMDP(env.features, env.psi, env.theta, initial=initial)
    follow_relsvi(HeldLockstep(env, "re-lsvi:hold=150", 3000))


def test_relsvi_on_features_of_the_users_own():
    features = np.random.default_rng(0).dirichlet(np.ones(3), (4, 3))
    follow_relsvi(HeldLockstep(instances.ending(), "re-lsvi:hold=2", 2000, features))


@pytest.mark.parametrize(
    "case",
    [
        name
        for name, (_, _, own) in test_repo.CASES.items()
        if "ensemble_size" not in own and name != "ridge on counts, warm-up"
    ],
)
def test_held_repo(case):
    build, name, settings = test_repo.CASES[case]
    algorithm = abfsim.make_algorithm(name, hold=1.5, **settings)
    # A policy's exponent is η n Q, so a large η would magnify Q's rounding beyond the tolerance.
    algorithm = replace(algorithm, eta_policy=settings.get("eta_policy", 2), eta_hedge=1)
    run = HeldLockstep(build(), algorithm, 1500 if case in ("linear", "tabular, tied") else 150)
    learner = follow_repo(run, name == "repo-tabular")
    if "known_threshold" in settings:
        assert 0 < learner.known.mean() < 1


def follow_greedy(run, learner, uncertainty, arguments=lambda: ()):
    reference = HeldValueIteration(learner, uncertainty=uncertainty, **run.pick("hold", "growth"))

    def check_plan(block):
        assert_greedy(block.policy, reference.plan(block.start, *arguments()).q)

    follow(run, reference, check_plan)


@pytest.mark.parametrize("known_model", [False, True])
def test_ucbvi_ts(known_model):
    env = instances.ending()
    run = HeldLockstep(env, abfsim.UCBVITS(hold=0.5, known_model=known_model), 3000)
    learner = UCBVITS(
        *(env.states, env.actions, env.horizon),
        known_model=env.transitions[0] if known_model else None,
        **run.pick("beta_p", "ridge_r", "switch_factor"),
        **run.known,
    )
    follow_greedy(run, learner, "none" if known_model else "counts", lambda: [run.noise()[0, 0]])


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("name", ["lsvi-ucb", "rlsvi", "ucbvi", "psrl"])
def test_the_learners_that_see_each_reward(name, tied):
    env = instances.ending()
    run = HeldLockstep(env, abfsim.make_algorithm(name, hold=1, tied=tied), 3000)
    own = {key: run.parameters[key] for key in run.parameters.keys() - set(UNREAD)}
    own, sizes = own | run.known, (env.states, env.actions, env.horizon)
    if name == "lsvi-ucb":
        follow_greedy(run, per_step.LSVIUCB(run.features, env.horizon, **own), "ridge")
    elif name == "rlsvi":
        del own["beta_r"]
        learner = per_step.RLSVI(run.features, env.horizon, **own)
        follow_greedy(run, learner, "ridge", lambda: [run.noise()[0]])
    elif name == "ucbvi":
        learner = per_step.UCBVI(*sizes, **own)
        fit = learner.estimators
        # Its own ridges are 0: an untried pair is infinitely uncertain.
        fit.ridge_r, tried = 1e-14, fit.count_uncertainty
        fit.count_uncertainty = lambda h: np.where(fit.visits(h) > 0, tried(h), 1e9)
        follow_greedy(run, learner, "counts")
    else:

        def drawn_model():
            drawn = run.learner.drawn_transitions[:, :, [*range(env.states), -1]]
            shape = (-1, env.states, env.actions)
            return drawn.reshape(*shape, env.states + 1), run.learner.drawn_rewards.reshape(shape)

        follow_greedy(run, per_step.PSRL(*sizes, can_end=True, **own), "counts", drawn_model)
