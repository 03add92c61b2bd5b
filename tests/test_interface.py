"""The two promises: public names keep working, and what was stored keeps opening."""

import inspect
import json
import shutil

import numpy as np
import pytest

import abfsim
from abfsim.cli import commands
from abfsim.models.environments import ENVIRONMENTS
from tests.conftest import ROOT
from tests.test_agents import play

FORMAT_1 = ROOT / "tests/data/format-1"
RETURNED = {"Agent", "FunctionAgent", "Log", "OfflineFit", "Problem", "Result", "Returns"}
RETURNED |= {"Scaling", "Tuning", "MDP", "Learner", "BuildingBlock"}


def signature(function):
    own = inspect.signature(function)
    plain = [parameter.replace(annotation=parameter.empty) for parameter in own.parameters.values()]
    return str(own.replace(parameters=plain, return_annotation=own.empty))


def surface():
    """A line for each public function, class, member, environment and flag."""
    for name in abfsim.__all__:
        value = getattr(abfsim, name)
        is_class = inspect.isclass(value)
        if not callable(value) or (is_class and issubclass(value, BaseException)):
            yield name
            continue
        yield name if name in RETURNED else name + signature(value)
        fields = set(getattr(value, "__dataclass_fields__", ()))
        # The fields of settings are in their signature already.
        members = set(dir(value)) | fields if name in RETURNED else set(dir(value)) - fields
        for member in sorted(member for member in members if is_class and member[0] != "_"):
            method = getattr(value, member, None)
            yield f"{name}.{member}" + (signature(method) if inspect.isfunction(method) else "")
    for name, builder in ENVIRONMENTS.items():
        yield f"env {name}{signature(builder)}"
    for name, command in commands.commands.items():
        yield from (f"abfsim {name} {parameter.opts[0]}" for parameter in command.params)


def test_the_public_surface_is_the_pinned_one():
    """A line may be added, or gain an optional argument at its end. None may go or change."""
    assert list(surface()) == (ROOT / "tests/data/interface.txt").read_text().splitlines()


def test_attributes_that_objects_get_when_built():
    env = abfsim.make_env("random-linear")
    result = abfsim.run(env, "re-lsvi", 1)
    expected = {
        env: "horizon states actions initial offered stationary can_end name noise noise_scale "
        "return_bound state_labels action_labels psi theta",
        result: "label environment algorithm parameters seeds episodes finished unit failures "
        "planned_episodes planned_seeds optimal_value uniform_value",
    }
    for owner, names in expected.items():
        assert {name for name in vars(owner) if not name.startswith("_")} == set(names.split())


def test_a_results_folder_of_format_1_opens_and_continues(tmp_path):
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
    np.testing.assert_allclose(continued, expected["regret at 200"], rtol=1e-6)


@pytest.mark.parametrize("name", ["re-lsvi", "repo", "repo-tabular", "function"])
def test_an_agent_of_format_1_opens_and_continues(name):
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    features = abfsim.TileCoding([0], [10], 3, tiles=2, tilings=2) if name == "function" else None
    agent = abfsim.load_agent(FORMAT_1 / f"agent-{name}.npz", features)
    assert agent.episodes == 30
    np.testing.assert_allclose(np.concatenate(play(agent, 5, seed=1)), expected[name], rtol=1e-6)
