"""What the model decides, and what no longer depends on units."""

import gymnasium
import numpy as np
import pytest

import abfsim
from abfsim.learners.defaults import BETAS, FACTORS
from abfsim.models.mdp import model_of
from tests import instances, tasks
from tests.conftest import ROOT


def next_state_rewards():
    table = instances.tabular()
    return tasks.table(
        table.transitions[0], np.broadcast_to(np.linspace(0, 1, 5), (5, 3, 5)), 4, ""
    )


def missing_action():
    return tasks.table(np.ones((2, 2, 2)) / 2, [[0.1, 0.9], [0.5, -np.inf]], 3, "")


POSTERS = {
    "table": instances.tabular,
    "linear": instances.linear,
    "no noise": lambda: abfsim.make_env("hidden-door"),
    "both forms fit": lambda: abfsim.make_env("combination-lock"),
    "a linear model of one's own": instances.stationary_linear,
}
OTHERS = {
    "costs": tasks.queue,
    "any table of one's own": lambda: tasks.bandit([0.2, 0.8]),
    "a built-in table with tiny rewards": lambda: abfsim.make_env("gap", gap=0.01, noise="none"),
    "signed linear": instances.signed_linear,
    "next states pay": next_state_rewards,
    "tiny rewards": lambda: tasks.bandit([1e-4, 5e-4], noise="none"),
    "rare rewards": lambda: tasks.bandit([1e-4, 5e-4]),
    "tiny costs": lambda: tasks.bandit([-1e-12, -2e-12]),
    "one reward in many steps": tasks.room,
    "a missing action": missing_action,
    "episodes end": lambda: abfsim.from_gymnasium("FrozenLake-v1", 5),
}


@pytest.mark.parametrize("name", ["re-lsvi", "repo"])
@pytest.mark.parametrize("case", POSTERS | OTHERS)
def test_the_model_decides_the_preset_and_the_label_says_so(case, name):
    env, is_auto = (POSTERS | OTHERS)[case](), case in OTHERS
    plain, held = (abfsim.Experiment(env, name + more, 10) for more in ("", ":hold=0.25"))
    chosen = abfsim.Experiment(env, f"{name}:preset={'auto' if is_auto else 'practical'}", 10)
    assert plain.parameters == chosen.parameters
    assert plain.label == name + ":preset=auto" * is_auto
    assert held.label == f"{name}:{'preset=auto,' * is_auto}hold=0.25"


@pytest.mark.parametrize(
    "spec",
    [
        *(f"re-lsvi:{given}" for given in ("beta_p=1", "clip=loose", "beta_clip=10")),
        *(f"repo:{given}" for given in ("ridge_p=1", "beta_r=1", "clipped_values=true")),
        str(ROOT / "examples/variants/block_noise.py"),
    ],
)
def test_a_beta_a_ridge_a_clip_or_a_part_selects_practical_and_the_label_says_so(spec):
    experiment = abfsim.Experiment(tasks.queue(), spec, 10)
    assert experiment.parameters["preset"] == "practical"
    assert ":preset=practical" in experiment.label


@pytest.mark.parametrize(
    "spec", ["re-lsvi:ensemble_size=27", "repo:selector=hedge", "repo:noise_factor=0.33"]
)
def test_another_setting_at_its_usual_value_changes_nothing(spec):
    plain = abfsim.Experiment(tasks.queue(), spec.partition(":")[0], 10)
    assert abfsim.Experiment(tasks.queue(), spec, 10).parameters == plain.parameters


def test_the_practical_values_are_those_of_the_manual():
    env = instances.linear(dim=5, horizon=4, return_bound=3.9)
    found = abfsim.Experiment(env, "re-lsvi:segments=2", 10).parameters
    expected = {"ridge_r": 1, "ridge_p": 1e-4, "beta_r": 0.19, "beta_p": 3.9 * 0.0005**0.5}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert not abfsim.Experiment(env, "re-lsvi:hold=0.25", 10).parameters["growth"]


@pytest.mark.parametrize("spec", ["re-lsvi", "repo", "re-lsvi:preset=practical", "lsvi-ucb"])
def test_with_a_discount_a_constant_reward_changes_no_episode(spec):
    table = instances.tabular()
    rewards, moves = np.round(8 * table.rewards[0]) / 4, table.transitions[0]  # sums stay exact
    plain, raised = (
        abfsim.run(tasks.table(moves, rewards + constant, 12, "", discount=0.75), spec, 2000)
        for constant in (0, 1024)
    )
    np.testing.assert_allclose(raised.regret, plain.regret, rtol=1e-6)


@pytest.mark.parametrize("spec", ["re-lsvi", "repo:hold=1", "lsvi-ucb", "re-lsvi:preset=auto"])
def test_a_tuned_learner_keeps_its_growth(spec):
    tuning = abfsim.tune(instances.linear(), spec, 200, 2, trials=3)
    for trial in tuning.trials:
        assert trial["settings"].keys() & {*BETAS, *FACTORS} == set(FACTORS)
    assert all(tuning.tuned.parameters[factor] > 0 for factor in FACTORS)


def test_a_sampled_run_gets_auto_without_holding():
    label = abfsim.Experiment(tasks.queue(), "re-lsvi", 10, evaluate=0.5).label
    assert label == "re-lsvi:preset=auto,hold=0"


@pytest.mark.usefixtures("undrawn_figures")
def test_a_study_names_the_preset_and_still_finds_its_reference(tmp_path):
    algorithms = ["uniform", "re-lsvi:hold=1", {"name": "repo", "label": "mine"}]
    study = {"env": ["gap", "deepsea:size=3"], "algo": algorithms, "episodes": 50, "seeds": 2}
    results = abfsim.run_study(study | {"reference": "re-lsvi:hold=1"}, tmp_path)
    labels = [result.label for result in results[1:]]
    assert labels == ["re-lsvi:hold=1", "mine", "uniform", "re-lsvi:preset=auto,hold=1", "mine"]
    comparisons = (abfsim.report(tmp_path).parent / "comparisons.md").read_text("utf-8")
    assert comparisons.count("re-lsvi:preset=auto,hold=1") == 2


def test_a_family_runs_under_one_preset():
    (fit,) = abfsim.scaling("re-lsvi", 1000, 2, family="gap:noise=none", gaps=[0.01, 0.5])
    assert fit.label == "re-lsvi:preset=auto"


def test_tuning_keeps_the_preset_that_the_model_chose():
    tuning = abfsim.tune(tasks.queue(room=4), "re-lsvi", 300, 2, trials=4)
    assert tuning.tuned.parameters["preset"] == tuning.default.parameters["preset"] == "auto"
    assert len({trial["value"] for trial in tuning.trials}) > 1


def test_gymnasium_follows():
    lake = gymnasium.make("FrozenLake-v1")
    for algorithm, preset in (("re-lsvi", "auto"), ("re-lsvi:beta_p=1", "practical")):
        returns = abfsim.run_gymnasium(lake, algorithm, horizon=5, episodes=5)
        assert returns.agents[0].parameters["preset"] == preset
        assert ("preset=auto" in returns.label) == (preset == "auto")


@pytest.mark.parametrize(
    "spec", ["re-lsvi", "repo:hold=0.25", "re-lsvi:preset=auto", "lsvi-ucb", "rlsvi", "pr-lsvi"]
)
def test_the_unit_of_a_feature_changes_no_episode(spec):
    """Powers of two, so that not even the rounding differs."""
    env = instances.linear()
    plain, scaled = (
        abfsim.run(env, spec, 300, features=env.features * units)
        for units in (1, 2.0 ** np.array([10, 0, -10, 3]))
    )
    assert np.array_equal(plain.regret, scaled.regret)


def test_a_feature_function_cannot_be_scaled():
    features = instances.linear().features.__getitem__
    (agent := abfsim.RELSVI().agent(features, 2)).act(0, 0)
    assert agent.parameters["scaled_features"] is False
    with pytest.raises(abfsim.InputError, match="needs an array of features"):
        abfsim.RELSVI(scaled_features=True).agent(features, 2)


def test_one_huge_penalty_hides_no_reward_of_the_next_state():
    table = instances.tabular()
    rewards = np.zeros((5, 3, 5)) + np.arange(5)
    rewards[0, 0] = -1e7
    assert model_of(tasks.table(table.transitions[0], rewards, 4, "")).reward_form == "outcome"


@pytest.mark.parametrize("name", ["re-lsvi", "repo"])
def test_a_model_without_chance_gets_a_plan_for_each_new_pair(name):
    assert abfsim.run(tasks.room(), name, 4000).tail_regret < 0.02
