"""A run that fails is told why, and the remedy that it is given works."""

import re

import numpy as np
import pytest

import abfsim
from abfsim.learners.beliefs import Beliefs
from tests import instances, tasks
from tests.lockstep import HeldLockstep, assert_close

SURE, EXPLORING = "wrongly sure", "still exploring"
TIED = "re-lsvi:preset=practical,tied=true"


def river():
    return abfsim.make_env("riverswim", horizon=12)


def small():
    return abfsim.make_env("random-linear")


def tiny_rewards():
    env = instances.tabular()
    return abfsim.TabularMDP(env.transitions, 5e-4 * env.rewards, noise="none")


def cliff():
    return abfsim.from_gymnasium("CliffWalking-v1", 20)


FAILURES = {
    "no exploration": (river, "greedy", 3000, "does not explore"),
    "no noise or bonus": (river, "re-lsvi:beta_r=0,beta_p=0", 3000, SURE),
    "a bonus too small": (small, "re-lsvi:beta_r=0.05,beta_p=0.1", 1e4, SURE),
    "a ridge that hides actions": (small, "re-lsvi:beta_p=1,ridge_p=100", 1e4, SURE),
    "a bonus that outweighs a ridge": (small, "re-lsvi:ridge_p=100", 1e4, EXPLORING),
    "a short warm-up": (river, "repo:warmup=50", 3000, "left states unknown"),
    "a fixed bonus": (lambda: abfsim.make_env("hidden-door"), "re-lsvi:beta_p=1.25", 3e4, SURE),
    "a timid baseline": (river, "ucbvi:beta_p=0", 3000, SURE),
    "a timid auto": (tasks.queue, "re-lsvi:preset=auto,beta_r=0,beta_p=0", 3e4, SURE),
    "a bonus too large": (river, "re-lsvi:beta_p=30", 3000, EXPLORING),
    "noise too large": (small, "repo:beta_r=10,beta_p=5", 1e4, EXPLORING),
    "a restless baseline": (river, "rlsvi:beta_r=30", 2e4, EXPLORING),
    "tiny rewards": (tiny_rewards, "re-lsvi:preset=practical", 3000, EXPLORING),
    "one large penalty": (cliff, f"{TIED},hold=0.25", 1e5, EXPLORING),
    "rewards of outcomes": (
        lambda: tasks.inventory(room=8, orders=6, horizon=10),
        f"{TIED},hold=1",
        1e6,
        "reward model cannot fit.*additive",
    ),
    "the wrong reward features": (
        tasks.machine,
        "re-lsvi:preset=auto,reward_features=next-state",
        3e4,
        "reward model cannot fit.*outcome",
    ),
}
QUICK = ("no exploration", "a bonus too small", "noise too large", "the wrong reward features")


@pytest.mark.parametrize(
    "case", [c if c in QUICK else pytest.param(c, marks=pytest.mark.slow) for c in FAILURES]
)
def test_the_cause_is_named_and_the_first_remedy_lowers_the_regret(case):
    build, algorithm, episodes, cause = FAILURES[case]
    result = abfsim.run(env := build(), algorithm, episodes, 4)
    assert re.search(cause, result.advice)
    assert not (EXPLORING in result.advice and "stopped learning" in result.advice)
    remedy = re.search(r"Try (?:[^:,]*: )?([\w-]+(?::\S*[^\s,.])?)", result.advice)[1]
    followed = abfsim.run(env, remedy, episodes, 4)
    assert followed.regret[:, -1].mean() < 0.7 * result.regret[:, -1].mean()


@pytest.mark.parametrize("algorithm", ["re-lsvi", "repo", "lsvi-ucb", "re-lsvi:preset=auto"])
def test_no_remedy_leads_away_from_the_default_betas(algorithm):
    """These arms are so close that most runs are still exploring."""
    arms = abfsim.make_env("gap", states=1, horizon=1, gap=0.01)
    given = [abfsim.run(arms, algorithm, 5000, [seed]).advice for seed in range(30)]
    assert given.count(None) < 27
    for advice in filter(None, given):
        assert not re.search("beta_|_factor|stopped learning", advice)


@pytest.mark.parametrize("algorithm", ["repo", "repo:preset=practical", "repo:beta_r=1,beta_p=1"])
def test_a_learner_that_is_still_uniform_is_not_called_sure(algorithm):
    result = abfsim.run(tasks.queue(room=39), algorithm, 2000, 4)
    assert not re.search(f"{SURE}|stopped learning", result.advice or "")


def test_a_small_beta_is_not_blamed_for_exploring():
    result = abfsim.run(tiny_rewards(), "re-lsvi:beta_r=0.1,beta_p=0.01", 3000, 4)
    assert (
        "default beta" not in result.advice.partition(EXPLORING)[2] and EXPLORING in result.advice
    )


def test_features_that_cannot_fit():
    coarse = np.random.default_rng(0).dirichlet(np.ones(3), small().features.shape[:2])
    result = abfsim.run(small(), "re-lsvi", 1e4, 4, features=coarse)
    assert "features cannot fit" in result.advice
    assert abfsim.run(small(), "re-lsvi", 1e4, 4).regret[:, -1].mean() < result.regret[:, -1].mean()


@pytest.mark.parametrize("episodes", [1e4, pytest.param(1e5, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("build", "algorithm"),
    [
        *((build, "re-lsvi:preset=auto") for build in (small, river, cliff, tasks.machine)),
        *((build, name) for build in (small, river) for name in ("re-lsvi", "lsvi-ucb")),
        (instances.tabular, "repo"),
    ],
)
def test_runs_that_learn_get_none(build, algorithm, episodes):
    assert abfsim.run(build(), algorithm, episodes, 4).advice is None


def test_the_advice_is_about_the_seeds_that_are_stuck(tmp_path):
    env = abfsim.make_env("hidden-door", gap=0.01)
    result = abfsim.run(env, "re-lsvi:hold=0.25,beta_p=0.3", 1e10, 20, out=tmp_path)
    stuck = (result.tail_regret > 0.1).sum()
    assert re.search(f"stopped learning in {stuck} of 20 seeds.*{SURE}", result.advice)
    assert abfsim.load(tmp_path)[0].advice == result.advice


@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (instances.linear, ""),
        (instances.signed_linear, ",preset=auto"),
        (instances.ending, ",tied=true"),
        (instances.ending, ",preset=auto"),
    ],
)
def test_beliefs_are_what_a_learner_without_noise_or_bonus_plans_on(build, settings):
    run = HeldLockstep(build(), "re-lsvi:hold=1,beta_r=0,beta_p=0,clip=none" + settings, 10**4)
    for block in run:
        if block.is_new and run.held.episodes[0] > 500:
            break
        run.rows()
    beliefs = Beliefs(run.learner, run.simulation.setup.blueprint.known)
    values = np.zeros(run.env.states)
    for step in reversed(range(run.env.horizon)):
        values = (block.policy[step] * beliefs.action_values(step, values)).sum(axis=1)
    assert_close(values[block.start], block.values[block.chosen])
