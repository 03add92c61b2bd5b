"""The two promises, against what the release of format 1 played and stored."""

import json
import shutil

import gymnasium
import numba
import numpy as np
import pytest

import abfsim
from abfsim.learners.parameters import PARAMETERS
from tests import released
from tests.instances import with_fixed_betas
from tests.lockstep import assert_close
from tests.released import CONTINUED, FORMAT_1, STORED
from tests.test_agents import play


@pytest.fixture(scope="module")
def continued():
    with np.load(FORMAT_1 / "continued.npz") as arrays:
        return dict(arrays)


# PSRL draws other random numbers. On the file's model, rounding breaks label-ucbvi's ties.
SAME_EPISODES = [
    case
    for case in released.CURVES
    if case[1] != "psrl" and case != (released.from_file, "label-ucbvi")
]


def assert_psrl_went_on(result, expected):
    """It plays other episodes than the release did, but one that forgot would lose far more."""
    is_stored = result.episodes <= STORED
    assert_close(result.regret[:, is_stored], expected["regret"][:, is_stored])
    assert result.regret[0, -1] == pytest.approx(expected["regret"][0, -1], rel=0.2)


@pytest.mark.parametrize(
    ("build", "algorithm"), SAME_EPISODES, ids=lambda case: getattr(case, "__name__", case)
)
def test_the_changelogs_settings_give_the_released_curves(build, algorithm):
    if algorithm == "label-ucbvi" and numba.config.CPU_NAME == "generic":
        pytest.skip("it meets exact ties, which round otherwise without fused multiply-adds")
    with np.load(FORMAT_1 / "curves.npz") as curves:
        expected = curves[f"{build.__name__} {algorithm}"]
    settings = with_fixed_betas(build(), algorithm, scaled_features=False)
    assert_close(released.curve(build, settings), expected)


@pytest.mark.usefixtures("undrawn_figures")
def test_the_folder_with_a_run_of_each_kind_opens_and_continues(tmp_path):
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    folder = shutil.copytree(FORMAT_1 / "folder", tmp_path / "folder")
    stored = abfsim.load(folder)
    assert [result.regret[0, -1] for result in stored] == expected["regret at 100"]
    assert all(result.finished and result.policy.any() for result in stored)
    assert abfsim.report(folder).exists()
    (model,) = (folder / "models").iterdir()
    envs = {"table": abfsim.load_env(model)}
    envs["linear"] = abfsim.make_env("random-linear", states=5, actions=2, dim=3, horizon=3)
    experiments = [abfsim.Experiment(envs[r.environment], r.label, 200) for r in stored]
    continued = [result.regret[0, -1] for result in abfsim.run_study(experiments, folder)]
    for result, found, regret in zip(stored, continued, expected["regret at 200"], strict=True):
        assert found == pytest.approx(regret, rel=0.2 if result.label == "psrl" else 1e-9)


@pytest.mark.parametrize("name", released.FOLDERS)
def test_a_folder_opens_and_continues(name, continued, tmp_path, capsys):
    if name == "gymnasium" and gymnasium.make("FrozenLake-v1").unwrapped.P[0][0][0][0] == 1 / 3:
        pytest.skip("this Gymnasium's lake differs from the stored one in the last bit")
    folder = shutil.copytree(FORMAT_1 / name, tmp_path / name)
    stored = abfsim.load(folder)
    assert all(result.finished and result.episodes[-1] == STORED for result in stored)
    reopened = abfsim.run_study(released.experiments(name, STORED), folder)
    for before, after in zip(stored, reopened, strict=True):
        assert np.array_equal(before.regret, after.regret)
        added = after.parameters.keys() - before.parameters.keys()
        assert after.parameters == before.parameters | {n: PARAMETERS[n].default for n in added}
    abfsim.run_study(released.experiments(name, CONTINUED), folder, progress=True)
    assert ("starts again" in capsys.readouterr().err) == (name == "own")
    for place, result in enumerate(abfsim.load(folder)):
        prefix = f"{name} {place} "
        expected = {k.removeprefix(prefix): a for k, a in continued.items() if k.startswith(prefix)}
        if result.label.startswith("psrl"):
            assert_psrl_went_on(result, expected)
            continue
        found = {key: getattr(result, key) for key in ("episodes", "regret", "policy")}
        found |= result.diagnostics
        if (losses := found.pop("greedy_loss", None)) is not None:  # which format 1 lacked
            assert (np.isnan(losses[0]) == (result.episodes <= STORED)).all()
        assert found.keys() == expected.keys()
        for key, values in found.items():
            assert_close(values, expected[key])


def test_a_search_continues_from_its_trials(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "tuning", tmp_path / "tuning")
    stored = json.loads((folder / "tuning/trials.json").read_text())["trials"]
    assert released.tune(folder, 3).trials == stored
    extended = released.tune(folder, 5).trials
    assert (extended[:3], len(extended)) == (stored, 5)


@pytest.mark.parametrize("name", ["re-lsvi", "repo", "repo-tabular", "function"])
def test_an_agent_saved_between_episodes_continues(name):
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    features = released.tiles() if name == "function" else None
    agent = abfsim.load_agent(FORMAT_1 / f"agent-{name}.npz", features)
    assert agent.episodes == 30
    assert_close(np.concatenate(play(agent, 5, seed=1)), expected[name])


@pytest.mark.parametrize("name", released.AGENTS)
def test_an_agent_saved_within_an_episode_continues(name, continued):
    algorithm, features, options, episodes = released.AGENTS[name]
    function = features() if callable(features()) else None
    agent, actions = abfsim.load_agent(FORMAT_1 / f"agent-{name}.npz", function), []
    if episodes:
        actions = [agent.act(1, state) for state in range(11)]
        agent.observe([5, 1, 2], [0, 1], 0.7)
    expected = continued[f"agent {name}"]
    if not episodes:  # it had seen no features, and so had worked out no default
        fresh = abfsim.make_algorithm(algorithm).agent(function, 4, **options)
        expected = np.concatenate(play(fresh, 25, seed=1))
    assert_close(np.concatenate([actions, *play(agent, 25, seed=1)]), expected)


@pytest.mark.parametrize("name", ["table", "linear"])
def test_a_saved_model_has_its_value(name, continued):
    env = abfsim.load_env(FORMAT_1 / f"model-{name}.npz")
    assert_close(env.optimal_value, continued[f"model {name}"])
