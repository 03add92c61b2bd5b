"""Public names keep working."""

import inspect
import operator

import abfsim
from abfsim.cli import commands
from abfsim.models.environments import ENVIRONMENTS
from abfsim_kernels.jit.parts import Part
from tests.conftest import ROOT

RETURNED = {"Agent", "FunctionAgent", "Log", "OfflineFit", "Problem", "Result", "Returns"}
RETURNED |= {"Comparison", "Scaling", "Tuning", "MDP", "Learner", "BuildingBlock", "Pool"}
RETURNED |= {"parts.Perturbation", "parts.Random"}
PLUMBING = {*dir(Part), *dir(tuple)}


def signature(function):
    own = inspect.signature(function)
    plain = [parameter.replace(annotation=parameter.empty) for parameter in own.parameters.values()]
    return str(own.replace(parameters=plain, return_annotation=own.empty))


def surface():
    """A line for each public function, class, member, environment and flag."""
    for name in [*abfsim.__all__, *(f"parts.{own}" for own in abfsim.parts.__all__)]:
        value = operator.attrgetter(name)(abfsim)
        is_class = inspect.isclass(value)
        if not callable(value) or (is_class and issubclass(value, BaseException)):
            yield name
            continue
        yield name if name in RETURNED else name + signature(value)
        fields = set(getattr(value, "__dataclass_fields__", ()))
        # The fields of settings are in their signature already.
        members = set(dir(value)) | fields if name in RETURNED else set(dir(value)) - fields
        members -= PLUMBING if name.startswith("parts.") else set()
        for member in sorted(member for member in members if is_class and member[0] != "_"):
            method = getattr(value, member, None)
            yield f"{name}.{member}" + (signature(method) if inspect.isfunction(method) else "")
    for name, builder in ENVIRONMENTS.items():
        yield f"env {name}{signature(builder)}"
    for name, command in commands.commands.items():
        yield from (f"abfsim {name} {parameter.opts[0]}" for parameter in command.params)


def test_the_public_surface_is_the_pinned_one():
    """A line may be added, or gain an optional argument at its end. None may go or change."""
    assert sorted(surface()) == sorted((ROOT / "tests/data/interface.txt").read_text().splitlines())


def test_attributes_that_objects_get_when_built():
    env = abfsim.make_env("random-linear")
    result = abfsim.run(env, "re-lsvi", 1)
    expected = {
        env: "horizon states actions initial offered stationary can_end discount name noise "
        "noise_scale return_bound state_labels action_labels psi theta",
        result: "label environment algorithm parameters seeds episodes finished unit failures "
        "planned_episodes planned_seeds optimal_value uniform_value",
    }
    for owner, names in expected.items():
        assert {name for name in vars(owner) if not name.startswith("_")} == set(names.split())
