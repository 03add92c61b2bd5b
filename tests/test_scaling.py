"""Scaling studies, and the hard families that they run on."""

import numpy as np
import pytest
from matplotlib.text import Text

import abfsim
from abfsim.studies import slopes
from tests.instances import dense
from tests.test_run import ENV


def test_the_hypercube_pays_for_each_matching_sign():
    env = abfsim.make_env("hypercube", dim=4, horizon=3, gap=0.3, seed=1)
    transitions, rewards = dense(env)
    assert (env.states, env.actions, env.noise) == (1, 8, "bernoulli")
    assert transitions == pytest.approx(1)
    assert np.abs(env.features) == pytest.approx(0.5)
    for means in rewards[:, 0]:
        assert np.sort(means) == pytest.approx([0.35, *[0.45] * 3, *[0.55] * 3, 0.65])
    assert len(set(rewards[:, 0].argmax(axis=1))) > 1
    assert env.optimal_value == pytest.approx(3 * 0.65)


def test_the_hidden_door_has_its_closed_form():
    env = abfsim.make_env("hidden-door", states=6, actions=3, horizon=5, gap=0.2)
    assert (env.initial.tolist(), env.noise) == ([0.25] * 4 + [0, 0], "none")
    assert env.optimal_value == pytest.approx(4 * 0.6)
    assert abfsim.run(env, "uniform", 30).regret[0, -1] == pytest.approx(30 * 4 * 0.1 * 2 / 3)


def test_the_rare_goal_has_its_closed_form_and_its_bound():
    env = abfsim.make_env("rare-goal", dim=5, horizon=6, gap=0.3)
    transitions, chance = dense(env)[0], 1.1 / 6
    assert np.sort(transitions[2, 0, :, 1]) * 6 == pytest.approx(
        1 + np.repeat([-3, -1, 1, 3], [1, 3, 3, 1]) / 30
    )
    assert env.optimal_value == pytest.approx(sum(1 - (1 - chance) ** step for step in range(6)))
    (fit,) = abfsim.scaling("uniform", 200, 1, family="rare-goal", sweep="horizon", values=[2, 4])
    np.testing.assert_allclose(fit.lower_bound, [np.nan, 3 * 8 * 10 / 160])
    assert "proven lower bound" in [text.get_text() for text in fit.plot().findobj(Text)]


def test_the_hidden_slope_leads_to_the_good_half_by_a_hidden_direction():
    env = abfsim.make_env("hidden-slope", states=7, actions=30, dim=4, horizon=3, gap=0.2)
    transitions, rewards = dense(env)
    assert rewards == pytest.approx(np.broadcast_to(np.arange(7)[:, None] % 2, rewards.shape))
    assert np.ptp(transitions[..., 1::2], axis=-1) == pytest.approx(0)
    leads = (2 * transitions[..., 1::2].sum(axis=-1) - 1).reshape(3, -1).T
    directions = env.features[..., :2].reshape(-1, 2) * np.sqrt(2)
    hidden = np.linalg.lstsq(directions, leads, rcond=None)[0]
    assert directions @ hidden == pytest.approx(leads)
    assert np.linalg.norm(hidden, axis=0) == pytest.approx(0.2)
    assert np.linalg.norm(env.features, axis=2) == pytest.approx(1)


def test_two_cubes_hide_the_rewards_in_one_cube_and_the_moves_in_the_other():
    env = abfsim.make_env("two-cubes", states=5, dim=6, horizon=3, gap=0.2)
    transitions, rewards = dense(env)
    corners = env.features[..., :4] * np.sqrt(5)
    assert all(len(np.unique(own.round(), axis=0)) == 16 for own in corners)
    assert np.ptp(transitions[..., 1::2], axis=-1) == pytest.approx(0)
    extra_rewards = rewards - (0.25 + 0.5 * (np.arange(5)[:, None] % 2))
    leads = 2 * transitions[..., 1::2].sum(axis=-1) - 1
    for effects, sizes in ((extra_rewards, [0.025, 0.025, 0, 0]), (leads, [0, 0, 0.1, 0.1])):
        for effect in effects:
            hidden = np.linalg.lstsq(corners.reshape(-1, 4), effect.ravel(), rcond=None)[0]
            assert corners @ hidden == pytest.approx(effect)
            assert np.abs(hidden) == pytest.approx(sizes)
    assert np.linalg.norm(env.features, axis=2) == pytest.approx(1)
    assert abfsim.run(env, "uniform", 1).regret[0, 0] == pytest.approx(0.2 * (3 + 2) / 4)
    with pytest.raises(abfsim.InputError, match="dim must be even"):
        abfsim.make_env("two-cubes", dim=7)


def test_the_worst_case_slope_is_that_of_the_envelope():
    sizes, gaps = np.array([10**3, 10**4, 10**5]), np.geomspace(1e-4, 1, 400)[:, None]
    worst = slopes.by_gap(np.minimum(gaps * sizes, 1 / gaps)[:, :, None, None], None).max(axis=0)
    assert slopes.slope(sizes, worst) == pytest.approx(0.5, abs=0.01)


def test_local_slopes_show_a_bend():
    sizes = 10 ** np.arange(3, 10)
    found = slopes.local_slopes(sizes, np.minimum(sizes, 1e3 * np.sqrt(sizes)), 10)
    assert found == pytest.approx([1, 1, 1, 0.75, 0.5, 0.5, 0.5])


@pytest.mark.parametrize("varying", [(4, 1), (1, 4)], ids=["instances", "seeds"])
def test_intervals_cover_the_slope_of_all_instances_and_seeds(varying):
    rng, sizes, covered = np.random.default_rng(0), np.array([2, 4, 8]), []
    for _ in range(300):
        regrets = sizes[:, None, None] * rng.uniform(0.7, 1.3, (1, 3, *varying)) * np.ones((4, 4))
        worst = slopes.by_gap(regrets, None).max(axis=0)
        resampled = slopes.resampled_worst_cases(regrets, None)
        low, high = slopes.interval(worst, resampled, lambda curves: slopes.slope(sizes, curves))
        covered.append(low < 1 < high)
    assert 0.89 < np.mean(covered) < 0.99


def test_the_uniform_policys_exponent_in_h_varies_with_the_instances():
    (few,) = abfsim.scaling("uniform", 100, 2, sweep="horizon", family="random-linear")
    (many,) = abfsim.scaling(
        "uniform", 100, 2, sweep="horizon", family="random-linear", instances=40
    )
    assert few.exponent == pytest.approx(1.130, abs=5e-4)
    assert few.interval[0] < many.exponent < few.interval[1]
    assert np.ptp(many.interval) < np.ptp(few.interval) / 2
    assert (np.ptp(few.regret_interval, axis=0) > 0).all()


def test_scaling_tells_a_learner_from_the_uniform_policy():
    learner, uniform = abfsim.scaling(["re-lsvi", "uniform"], 2e4, 3)
    assert 0.35 < learner.exponent < 0.7
    assert learner.interval[0] < learner.exponent < learner.interval[1]
    assert uniform.exponent == pytest.approx(1)
    assert "grid's largest" in uniform.warning
    assert not learner.holds_plans


def test_held_plans_follow_the_root_of_k_to_a_trillion():
    fits = abfsim.scaling(["re-lsvi:hold=0.25", "uniform"], 1e12, 2, fit_from=1e6)
    assert [fit.exponent for fit in fits] == [pytest.approx(0.52, abs=0.06), pytest.approx(1)]
    assert (fits[0].fitted_from, fits[0].sizes[0], fits[0].holds_plans) == (10**6, 1000, True)


def test_scaling_on_one_instance_in_a_size_and_with_a_preset_that_depends_on_k():
    (fixed,) = abfsim.scaling("uniform", 1000, 2, env=ENV)
    assert (fixed.exponent, fixed.worst_gaps) == (pytest.approx(1), None)
    (swept,) = abfsim.scaling("re-lsvi", 300, 2, sweep="horizon", values=[2, 8])
    assert (swept.poster_exponent, swept.sizes.tolist()) == (3.5, [2, 8])
    assert swept.exponent > 1
    (theory,) = abfsim.scaling("re-lsvi:preset=theory", 200, 2, env=ENV)
    assert theory.regret[0] == abfsim.run(ENV, "re-lsvi:preset=theory", 20, 2).regret[:, -1].mean()


@pytest.mark.parametrize(
    ("family", "sweep", "sizes", "regret"),
    [
        ("gap", "dim", [4, 8, 16, 32], [75] * 4),
        ("hidden-door:actions=4", "dim", [16, 32, 64, 128], [75] * 4),
        ("hidden-door", "horizon", [2, 4, 8, 16], [12.5, 37.5, 87.5, 187.5]),
        ("hypercube:horizon=4", "dim", [2, 4, 6, 8], [100] * 4),
    ],
)
def test_a_sweep_takes_the_worst_gap_at_each_size(family, sweep, sizes, regret):
    (fit,) = abfsim.scaling("uniform", 100, 1, family=family, sweep=sweep)
    assert (fit.sizes.tolist(), fit.regret) == (sizes, pytest.approx(regret))
    assert fit.worst_gaps.tolist() == [0.5] * 4


def two_arms(delta, seed=0, horizon=1):
    """Seeds 0 and 2 give the same model."""
    rewards = [[0, delta * (1 + seed % 2) / 2]]
    return abfsim.TabularMDP(np.ones((1, 2, 1)), rewards, horizon)


def test_a_function_of_the_gap_is_a_family(tmp_path):
    options = {"family": two_arms, "gaps": [0.2, 0.4]}
    (fit,) = abfsim.scaling("uniform", 1000, 1, out=tmp_path, **options)
    assert fit.regret == pytest.approx(fit.sizes * 0.15)
    assert fit.setting == "worst case over the gaps of two_arms, mean of 4 instances"
    (swept,) = abfsim.scaling("uniform", 10, 1, sweep="horizon", instances=1, **options)
    assert swept.regret == pytest.approx(swept.sizes)
    (one,) = abfsim.scaling(
        "uniform", 100, 1, family=lambda gap, seed: two_arms(gap, seed), gaps=0.2, instances=1
    )
    assert one.regret == pytest.approx(one.sizes * 0.05)


def test_a_family_without_regret_has_no_exponent():
    (fit,) = abfsim.scaling("uniform", 100, 2, family="hidden-door:horizon=1")
    assert np.isnan(fit.exponent)
    assert "regret is 0" in fit.warning


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "hypercub"}, "Did you mean 'hypercube'"),
        ({"family": "hypercube:dims=3"}, "Did you mean 'dim'"),
        ({"family": "hypercube:dim=99"}, "dim can be at most"),
        ({"family": "hypercube:dim=3", "sweep": "dim"}, "hypercube:dim=3 fixes"),
        ({"family": "gap", "sweep": "dim", "values": [4, 5]}, "d cannot be 5"),
        ({"family": "riverswim", "gaps": [0.1]}, "varies gap"),
        ({"family": lambda gap: gap}, "must return a model"),
        ({"family": lambda gap, dim: ENV}, "only the gap.*'dim'"),
        ({"family": lambda: ENV}, "must take the gap"),
        ({"family": lambda gap: ENV, "instances": 2}, "varies seed"),
        ({"family": ENV}, "a name or a function"),
        ({"family": "gap", "env": ENV}, "env fixes"),
        ({"values": [0.1], "gaps": [0.1]}, "only one"),
        ({"fit_from": 1000}, "at most 500"),
    ],
)
def test_a_bad_study_names_its_fault(options, message):
    with pytest.raises(abfsim.InputError, match=message):
        abfsim.scaling("uniform", 1000, 1, **options)


def test_points_near_the_uniform_policy_are_marked_and_not_fitted():
    theory, settings = "re-lsvi:preset=theory,hold=0.25", {"family": "two-cubes:states=2"}
    (fit,) = abfsim.scaling(theory, 1000, 2, sweep="dim", values=[4, 6], **settings)
    assert (fit.near_uniform.all(), np.isnan(fit.exponent)) == (True, True)
    assert "near the uniform policy, so there is no exponent" in fit.warning
    assert any("near the uniform" in text.get_text() for text in fit.plot().findobj(Text))
    (fit,) = abfsim.scaling("re-lsvi:hold=0.25", 1e7, 2, env=abfsim.make_env("two-cubes", gap=0.01))
    kept = ~fit.near_uniform
    assert (kept[0], kept[-1]) == (False, True)
    slope = np.polyfit(np.log(fit.sizes[kept]), np.log(fit.regret[kept]), 1)[0]
    assert fit.exponent == pytest.approx(slope)


def test_greedy_is_linear_on_two_cubes():
    (fit,) = abfsim.scaling("greedy:hold=0.25", 1e6, 4, family="two-cubes")
    assert fit.exponent > 0.9


def test_labels_and_a_sum_for_every_step(tmp_path):
    learners, settings = ["re-lsvi:segments=H"], {"sweep": "horizon", "values": [2, 3]}
    (fit,) = abfsim.scaling(learners, 300, 1, gaps=[0.5], labels=["mine"], out=tmp_path, **settings)
    assert (fit.label, "two-cubes" in fit.setting) == ("mine", True)
    assert [result.parameters["segments"] for result in abfsim.load(tmp_path)] == [2, 3]
    with pytest.raises(abfsim.InputError, match="one label for each"):
        abfsim.scaling(learners, 300, labels=["a", "b"])
