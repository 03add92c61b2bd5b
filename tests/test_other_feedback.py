"""Labels and preferences against their references."""

import numpy as np
import pytest
from scipy.special import expit

import abfsim
from tests import instances
from tests.lockstep import TOLERANCE, Lockstep, assert_close, assert_greedy, dense_root, trajectory
from tests.reference import labels
from tests.reference.pr_lsvi import PRLSVI


def label_model(env, scale=4.0, offset=None):
    offset = env.horizon / 2 if offset is None else offset
    return labels.LabelModel(np.array(env.transitions), np.array(env.rewards), scale, offset)


def as_dictionary(policy, env, keys):
    """A kernel's history policy, at the reference's (history, state) keys."""
    actions = {}
    for history, state in keys:
        index = 0
        for past_state, past_action in history:
            index = (index * env.states + past_state) * env.actions + past_action
        place = policy.level_starts[len(history)] + index * env.states + state
        actions[history, state] = np.eye(env.actions)[policy.choices[place]]
    return actions


@pytest.mark.parametrize("tied", [False, True])
def test_label_ucbvi(tied):
    env = instances.tabular(2, 2, 4, initial=[0.5, 0.5])
    run, model = Lockstep(env, abfsim.LabelUCBVI(tied=tied, beta_r=0.1), 40), label_model(env)
    reference = labels.LabelUCBVI(2, 2, 4, **run.pick("beta_r", "beta_p", "ridge_r", "tied"))
    best = [model.best_plan(start).value for start in range(2)]
    for played in run:
        plan = reference.plan(played.start)
        policy = as_dictionary(played.policy, env, plan.q)
        assert_close(
            played.estimate, np.reshape(reference.reward_estimate(), played.estimate.shape)
        )
        assert_close(played.values[0], plan.value)
        assert all(q[policy[key].argmax()] >= q.max() - TOLERANCE for key, q in plan.q.items())
        assert_close(played.regret, best[played.start] - model.policy_value(policy, played.start))
        reference.observe(*trajectory(played.observation), played.observation.feedback[0])


@pytest.mark.parametrize("tied", [False, True])
def test_label_ts(tied):
    env = instances.tabular(3, 2, 3)
    run, model = Lockstep(env, abfsim.LabelTS(tied=tied), 140), label_model(env)
    reference = labels.LabelTS(3, 2, 3, **run.pick("beta_p", "ridge_r", "tied"))
    best = model.best_plan(0).value
    for played in run:
        plan = reference.plan(played.start, run.noise()[0])
        assert_close(
            played.estimate, np.reshape(reference.reward_estimate(), played.estimate.shape)
        )
        assert_close(played.values[0], plan.value)
        assert_greedy(played.policy, plan.q)
        assert_close(played.regret, best - model.policy_value(played.policy, 0))
        reference.observe(*trajectory(played.observation), played.observation.feedback[0])
    root = dense_root(run.learner.rewards.covariance)
    assert_close(root @ root.T, reference.noise_covariance(1.0))


def test_labels_are_drawn_with_the_stated_probability():
    env = instances.tabular(3, 2, 3)
    run, model, surprises = Lockstep(env, abfsim.LabelTS(beta_r=50), 3000), label_model(env), []
    for played in run:
        chance = model.label_probability(tuple(zip(*trajectory(played.observation), strict=False)))
        surprises.append((played.observation.feedback[0] - chance) * np.sign(chance - 0.5))
    assert abs(np.mean(surprises)) < 4 * 0.5 / np.sqrt(len(surprises))


@pytest.mark.parametrize("seed", range(3))
def test_the_history_planner_equals_brute_force(seed):
    env = instances.tabular(2, 2, 3, seed)
    optimal = abfsim.run(env, "label-ts", 1).optimal_value
    assert_close(optimal, labels.brute_force_history_dependent(label_model(env), 0))


def test_no_markov_policy_is_optimal_when_a_gamble_pays_only_from_behind():
    model = labels.gamble_when_behind()
    env = abfsim.TabularMDP(model.transitions, model.rewards, layout="sas")
    settings = abfsim.LabelUCBVI(scale=model.scale, offset=model.offset)
    result = abfsim.run(env, settings, 1)
    assert_close(result.optimal_value, labels.brute_force_history_dependent(model, 0))
    assert result.optimal_value > labels.brute_force_markov(model, 0) + 0.05
    assert result.unit == "label probability"


@pytest.mark.parametrize("name", ["label-ucbvi", "label-ts"])
def test_a_tree_over_the_limit_is_refused(name):
    with pytest.raises(abfsim.InputError, match=r"10\^21.6.*limit is 2,000,000"):
        abfsim.run(abfsim.make_env("riverswim"), name, 10)


@pytest.mark.parametrize("name", ["label-ucbvi", "label-ts", "pr-lsvi"])
def test_they_learn_a_model_that_ends(name):
    result = abfsim.run(instances.ending(horizon=2), name, 20_000, 2)
    assert result.tail_regret.mean() < 0.15
    assert (result.policy[:, :, 0, 0] == 0).all()


@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (instances.linear, {}),
        (instances.signed_linear, {"query_threshold": 1.2}),
        (instances.stationary_linear, {"tied": True, "query_threshold": 0.7}),
        (instances.ending, {"truncation": 1.0, "query_threshold": 0.1}),
    ],
)
def test_pr_lsvi(build, settings):
    env = build()
    run = Lockstep(env, abfsim.PRLSVI(**settings), 80)
    reference = PRLSVI(
        run.features,
        env.horizon,
        alpha=run.parameters["truncation"],
        epsilon=run.parameters["query_threshold"],
        offered=env.offered[0],
        **run.pick("beta_r", "ridge_p", "ridge_r", "tied"),
    )
    first_offered = np.eye(env.actions)[env.offered[0].argmax(axis=1)]
    previous, queries = np.tile(first_offered, (env.horizon, 1, 1)), 0
    for played in run:
        noises = (run.noise(own)[0] for own in (run.learner.immediate, run.learner.future))
        plan = reference.plan(played.start, *noises)
        assert_close(
            played.estimate, np.reshape(reference.reward_estimate(), played.estimate.shape)
        )
        assert_close(played.values[0], plan.value)
        assert_greedy(played.policy, plan.q)
        both = [run.regret_of(policy, played.start) for policy in (played.policy, previous)]
        assert_close(played.regret, np.mean(both))
        new, old = played.observation.new, played.observation.previous
        states, actions = trajectory(old)
        assert previous[range(len(actions)), states[:-1], actions].all()
        queries += reference.observe(trajectory(new), (states, actions), new.feedback[0])
        previous = played.policy
    assert run.learner.rewards.rows_used[0] == queries
    assert queries > 5
    assert queries < 80 or not settings


def test_preferences_follow_the_difference_of_the_mean_totals():
    run, surprises = Lockstep(instances.linear(), abfsim.PRLSVI(beta_r=200), 4000), []
    for played in run:
        totals = [
            run.rewards[range(4), episode.states[:4], episode.actions].sum()
            for episode in (played.observation.new, played.observation.previous)
        ]
        chance = expit(totals[0] - totals[1])
        surprises.append((played.observation.new.feedback[0] - chance) * np.sign(chance - 0.5))
    assert abs(np.mean(surprises)) < 4 * 0.5 / np.sqrt(len(surprises))


def test_units_never_share_an_axis():
    env = instances.tabular(2, 2, 2)
    results = [abfsim.run(env, name, 50) for name in ("label-ts", "re-lsvi")]
    figure = abfsim.plot(results)
    assert [ax.get_ylabel() for ax in figure.axes] == [
        "cumulative regret in label probability",
        "cumulative regret",
    ]
    with pytest.raises(abfsim.InputError, match="cannot share an axis"):
        abfsim.plot(results, figure.axes[0])
