"""The references judge everything else, so they are themselves held to closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from tests.reference import labels
from tests.reference.dynamic_programming import optimal_values, policy_values
from tests.reference.estimators import ENDED, Estimators, one_hot_features
from tests.reference.logistic import LogisticFit, exact_fit, gradient
from tests.reference.parted import fit_log, parted
from tests.reference.per_step import LSVIUCB, PSRL, RLSVI, UCBVI
from tests.reference.pr_lsvi import PRLSVI
from tests.reference.relsvi import RELSVI
from tests.reference.repo import REPO
from tests.reference.ucbvi_ts import UCBVITS

ONE_ARM = one_hot_features(1, 1)
TWO_ARMS = one_hot_features(1, 2)
UNIT_RIDGES = {"ridge_r": 1, "ridge_p": 1}


def test_riverswim_has_its_known_optimal_value():
    transitions, rewards = np.zeros((20, 6, 2, 6)), np.zeros((20, 6, 2))
    transitions[:, range(6), 0, [0, 0, 1, 2, 3, 4]] = 1
    transitions[:, :, 1] = 0.05 * np.eye(6, k=-1) + 0.6 * np.eye(6) + 0.35 * np.eye(6, k=1)
    transitions[:, 0, 1, :2] = transitions[:, 5, 1, 4:] = 0.4, 0.6
    rewards[:, 0, 0], rewards[:, 5, 1] = 0.005, 1
    assert optimal_values(transitions, rewards)[0] == pytest.approx(3.39726395915)
    assert optimal_values(transitions, rewards, offered=[True, False])[0] == pytest.approx(0.1)


def test_missing_probability_ends_the_episode():
    ones = np.ones((3, 1, 1))
    assert_allclose(policy_values(np.full((3, 1, 1, 1), 0.5), ones, ones), [1.75])


def test_a_total_is_shared_between_the_steps():
    fit = Estimators(ONE_ARM, 3, ridge_r=3)
    fit.observe([0] * 4, [0] * 3, [2])
    assert_allclose(fit.reward_gram(), 3 * np.eye(3) + 1)
    assert_allclose(fit.reward_estimate(), np.full((3, 1), 2 / 6))


def test_tied_segments_stop_where_the_episode_ended():
    fit = Estimators(ONE_ARM, 5, tied=True, segments=2)
    fit.observe([0, 0, 0, ENDED], [0, 0, 0], [1, 1])
    assert_array_equal(fit.reward_rows, [[2], [1]])
    assert_allclose(fit.transition_estimate(4, np.array([1, 10])), [(1 + 1 + 10) / 4])


@pytest.mark.parametrize(("clip", "next_value"), [("none", 7), ("loose", 3), ("tight", 1)])
def test_relsvi_clips_what_it_backs_up_but_not_what_it_ranks(clip, next_value):
    learner = RELSVI(ONE_ARM, 2, beta_p=0, beta_clip=3, clip=clip, **UNIT_RIDGES)
    learner.observe([0, 0, 0], [0, 0], [0])
    plan = learner.plan(0, np.array([[[8], [7]], [[9], [7]]]))
    assert_allclose(plan.values, np.array([8, 9]) + next_value / 2)
    assert plan.chosen == 1


def test_the_value_of_an_ended_episode_is_not_clipped():
    learner = RELSVI(ONE_ARM, 3, beta_p=0, clip="tight", ended_reward=5, **UNIT_RIDGES)
    learner.observe([0, ENDED], [0], [0])
    assert_allclose(learner.plan(0, np.zeros((1, 3, 1))).values, [2 * 5 / 2])


def test_repo_starts_an_epoch_when_a_determinant_doubles_exactly():
    learner = REPO(ONE_ARM, 1, eta_o=1, eta_x=1, **UNIT_RIDGES)
    starts = []
    for episode in range(16):
        if learner.plan(0, np.zeros((1, 1, 1)), 0).new_epoch:
            starts.append(episode)
        learner.observe([0, 0], [0], [0])
    assert starts == [0, 1, 3, 7, 15]
    assert_allclose(learner.noise_covariance(2, 3), [[(4 + 9) / 17]])


@pytest.mark.parametrize("tabular", [False, True])
def test_repo_takes_exponential_steps_on_the_noise_of_the_epoch(tabular):
    learner = REPO(TWO_ARMS, 1, eta_o=2, eta_x=3, ridge_r=9, ridge_p=9, tabular=tabular)
    noise = np.array([[[1.0, 0]], [[0, 0]]])
    learner.plan(0, noise, 0)
    learner.observe([0, 0], [0], [0])
    plan = learner.plan(0, -noise, 0)
    assert_allclose(plan.policy[0, 0], softmax([2, 0]))
    assert_allclose(plan.hedge, softmax([3 / 2, 0]))
    assert_allclose(plan.values, [expit(2), 0])


def test_repo_ignores_the_states_that_its_warm_up_left_unknown():
    options = {"warmup": 4, "offered": [[True, False]] * 2, **UNIT_RIDGES}
    learner = REPO(one_hot_features(2, 2), 1, eta_o=1, eta_x=1, **options)
    for visits in range(4):
        assert learner.plan(0, None, None).q[0, 0, 0] == pytest.approx((1 + visits) ** -0.5)
        learner.observe([0, 0], [0], [0])
    plan = learner.plan(0, np.ones((1, 1, 4)), 0)
    assert_allclose(plan.q[0, 0], [[1, -np.inf], [0, -np.inf]])
    assert_allclose(plan.policy[0], [[1, 0], [1, 0]])


def test_ucbvi_ts_switches_rarely():
    learner = UCBVITS(1, 1, 1, beta_p=2, ridge_r=1, switch_factor=2)
    assert [learner.observe([0, 0], [0], [1]) for _ in range(4)] == [True, False, True, False]
    assert learner.plan(0, np.zeros(1)).value == pytest.approx(3 / 4 + 2 / np.sqrt(4))


def test_ucbvi_ts_needs_no_bonus_in_a_known_model():
    model = np.full((1, 1, 1), 0.75)
    learner = UCBVITS(1, 1, 2, beta_p=9, ridge_r=1, known_model=model, ended_reward=0.4)
    assert learner.plan(0, np.ones(1)).value == pytest.approx(1 + 0.75 + 0.25 * 0.4)


def test_per_step_learners_after_three_wins_of_one_arm():
    lsvi, ucbvi = LSVIUCB(TWO_ARMS, 1, beta_p=2), UCBVI(1, 2, 1, beta_p=2)
    rlsvi, psrl = RLSVI(TWO_ARMS, 1), PSRL(1, 2, 1, beta_r=2, prior=1, can_end=True)
    for learner in [lsvi, ucbvi, rlsvi, psrl] * 3:
        learner.observe([0, ENDED], [0], [1])
    assert_allclose(lsvi.plan(0).q[0, 0], [3 / 4 + 1, 2])
    assert_allclose(ucbvi.plan(0).q[0, 0], [1 + 2 / np.sqrt(3), np.inf])
    assert_allclose(rlsvi.plan(0, np.ones((1, 2))).q[0, 0], [3 / 4 + 1, 1])
    dirichlet, mean, deviation = psrl.posterior()
    assert_allclose(dirichlet[0, 0], [[0.5, 3.5], [0.5, 0.5]])
    assert_allclose([mean[0, 0], deviation[0, 0]], [[3.5 / 4, 0.5], [1, 2]])
    assert psrl.plan(0, np.full((1, 1, 2, 2), 0.5), mean).value == pytest.approx(3.5 / 4)


def test_logistic_fit_is_exact_at_powers_of_two_and_close_in_between():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(80, 3))
    outcomes = rng.random(80) < expit(rows[:, 0])
    fit = LogisticFit(3)
    for count, (row, label) in enumerate(zip(rows, outcomes, strict=True), start=1):
        fit.observe(row, label)
        slope = np.linalg.norm(gradient(fit.weights, fit.rows, fit.labels, 1))
        assert (slope < 1e-12) == (count in (1, 2, 4, 8, 16, 32, 64))
    assert_allclose(fit.weights, exact_fit(rows, outcomes, 1), atol=0.05)


def test_the_best_policy_for_labels_can_need_the_history():
    model = labels.gamble_when_behind()
    gamble_behind, settle_ahead = (expit(-4) + expit(0)) / 2, expit(2)
    best = pytest.approx((gamble_behind + settle_ahead) / 2)
    plan = model.best_plan(0)
    assert plan.value == best
    assert model.policy_value(plan.policy, 0) == best
    assert labels.brute_force_history_dependent(model, 0) == best
    assert labels.brute_force_markov(model, 0) == pytest.approx(0.5)


def test_label_learners_before_any_data():
    optimist = labels.LabelUCBVI(2, 2, 3, beta_r=0.1, beta_p=0.2)
    assert optimist.plan(0).value == pytest.approx(0.5 + 0.1 * np.sqrt(3) + 3 * 0.2)
    sampler = labels.LabelTS(2, 2, 3, beta_p=0.2)
    assert sampler.plan(0, np.ones((3, 4))).value == pytest.approx(1 + 0.2)


def test_a_label_moves_the_weights_of_its_trajectory():
    learner = labels.LabelTS(1, 2, 2, beta_p=0, tied=True)
    learner.observe([0, 0, 0], [1, 1], 1)
    unplayed, played = learner.reward_estimate()[0]
    assert (unplayed, played) == pytest.approx((0, 2 * expit(-2 * played)))
    assert_allclose(learner.reward_gram(), np.diag([1, 5]))


def test_pr_lsvi_fills_in_what_it_has_not_tried_and_asks_only_about_differences():
    learner = PRLSVI(TWO_ARMS, 2, beta_r=1, alpha=1, ridge_p=1)
    left, right = ([0, 0, 0], [0, 0]), ([0, 0, 0], [1, 1])
    assert not learner.observe(left, left, True)
    rho = 2 - 2 / np.sqrt(3)
    plan = learner.plan(0, np.zeros((2, 2)), np.zeros((2, 2)))
    assert_allclose(plan.q[:, 0], [[1 - rho, 1], [0, 0]])
    assert learner.observe(right, left, True)
    assert_array_equal(np.sign(learner.reward_estimate()), [[-1, 1], [-1, 1]])


def test_parted_subtracts_both_penalties():
    plan = parted([([0, 0], [0, 0], 3)], ONE_ARM, 2, beta_r=1, beta_p=2, clip="none")
    last = 1 - np.sqrt(1 / 2)
    assert_allclose(plan.q.ravel(), [last - 2 * np.sqrt(1 / 2) + last / 2, last])


def test_a_tied_log_leaves_out_the_last_transition():
    fit = fit_log([([0, 0, 0], [0, 0, 0], 1)], ONE_ARM, 3, tied=True)
    assert_allclose(fit.transition_grams(), [[[1 + 2]]])
    assert_allclose(fit.reward_gram(), [[1 + 9]])
