"""A declared algorithm in commands, studies and searches, and the messages for its mistakes."""

import json
import textwrap

import numpy as np
import pytest

import abfsim
from abfsim import parts
from tests import instances
from tests.conftest import ROOT

HEAD = "import math\nimport numpy as np\nfrom abfsim import parts\n"
FIXED_ACTION = """
class Fixed:
    def __init__(self, problem, action):
        self.actions = np.full((problem.horizon, problem.states), action)

    def policy(self, initial_state):
        return self.actions

    def observe(self, states, actions, total_reward):
        pass


@parts.algorithm("fixed")
class Settings(parts.PythonAlgorithm):
    action: int = parts.parameter(0, least=0, most=2, search=(0, 2))
    unused: float = parts.parameter(0.5, most=0.12345e1, search=(0.1, 1.2345))
    loud: bool = False

    def new_learner(self, problem, rng):
        return Fixed(problem, self.action)
"""
ARMS = abfsim.TabularMDP(np.ones((1, 3, 1)), [[0.1, 0.2, 0.9]], 1, layout="sas")


def written(folder, code):
    (path := folder / "mine.py").write_text(HEAD + textwrap.dedent(code))
    return path


def variant(kind, method, base="VariantOfRELSVI", setup="pass"):
    maker = {"EpochRule": "epoch_rule"}.get(kind, kind.lower())
    return (
        f"class Mine(parts.{kind}):\n    def __init__(self): {setup}\n    def {method}\n"
        f"@parts.algorithm('mine')\nclass Settings(parts.{base}):\n"
        f"    def new_{maker}(self, problem): return Mine()\n"
    )


def test_its_parameters_are_checked_and_make_its_label(tmp_path):
    path = written(tmp_path, FIXED_ACTION)
    result = abfsim.run(ARMS, f"{path}:action=1,loud=true", 10)
    assert (result.label, result.regret[0, -1]) == ("fixed:action=1,loud=true", pytest.approx(7))
    assert abfsim.make_algorithm(result.label) == abfsim.make_algorithm(f"{path}::{result.label}")
    for settings, message in {"action=3": "at most 2", "acton=1": "mean 'action'"}.items():
        with pytest.raises(abfsim.InputError, match=message):
            abfsim.make_algorithm(f"{path}:{settings}")


def test_list_shows_what_a_file_declares(cli, tmp_path):
    documented = "@parts.algorithm('other')\nclass Other(parts.VariantOfREPO):\n    'Its purpose.'"
    lines = cli("list", written(tmp_path, FIXED_ACTION + documented))[1].splitlines()
    assert [line.split() for line in lines[:3]] == [
        ["fixed"],
        ["segments=1", "known_model=false", "action=0", "unused=0.5", "loud=false"],
        ["other", "Its", "purpose."],
    ]


def test_an_unknown_name_may_be_a_variant_without_its_file():
    with pytest.raises(abfsim.InputError, match=r"unknown algorithm.*give its \.py file"):
        abfsim.make_algorithm("never-declared:gamma=2")


def test_it_is_tuned_within_its_ranges_and_the_command_names_its_file(cli, tmp_path):
    pytest.importorskip("optuna")
    path = written(tmp_path, FIXED_ACTION)
    ARMS.save(tmp_path / "arms.npz")
    line = "tune --episodes 5 --trials 12 --seeds 1 --json --env"
    status, text, _ = cli(line, tmp_path / "arms.npz", "--algo", path, "--out", tmp_path / "out")
    assert (status, json.loads(text)["tuned"]["regret"]) == (0, 0)
    assert json.loads(text)["algo"].startswith(f"{path}:action=2,unused=")


def test_a_study_finds_the_file_beside_it_and_sweeps_its_parameter(tmp_path):
    written(tmp_path, FIXED_ACTION)
    ARMS.save(tmp_path / "arms.npz")
    study = "env = 'arms.npz'\nepisodes = 10\nalgo = { name = 'mine.py', action = [0, 2] }"
    (tmp_path / "study.toml").write_text(study)
    regrets = {r.label: r.regret[0, -1] for r in abfsim.run_study(tmp_path / "study.toml")}
    assert regrets == {"fixed:action=0": pytest.approx(8), "fixed:action=2": 0}


def test_an_edited_part_is_compiled_anew_and_refused_by_its_folder(tmp_path):
    env, regrets = instances.linear(), []
    for size in (0, 50):
        path = written(tmp_path, variant("Bonus", f"of(self, step, width): return {size} * width"))
        regrets.append(abfsim.run(env, str(path), 200, out=tmp_path / str(size)).regret)
    assert np.array_equal(regrets[0], abfsim.run(env, "re-lsvi:beta_p=0", 200).regret)
    assert regrets[1][0, -1] > regrets[0][0, -1]
    with pytest.raises(abfsim.InputError, match="source is"):
        abfsim.run(env, str(path), 300, out=tmp_path / "0")


SETTINGS = "@parts.algorithm('mine')\nclass Settings(parts.VariantOfRELSVI):\n    "
MISTAKES = {
    "x = (": "mine.py: SyntaxError",
    "x = 1\ny = x / 0": "mine.py, line 5: ZeroDivisionError",
    "x = 1": "declares no algorithm",
    SETTINGS + "pass\n" + SETTINGS.replace("mine", "b").replace("Settings", "B") + "pass": "::b",
    SETTINGS.replace("mine", "repo") + "pass": "repo is a built-in algorithm",
    "@parts.algorithm\nclass Settings(parts.VariantOfREPO): pass": "takes a name",
    "@parts.algorithm('mine')\nclass Settings: pass": "must be a subclass",
    SETTINGS + "def noise(self, problem): pass": "Did you mean 'new_noise'",
    SETTINGS + "def new_noise(self, problem): pass": "must return a parts.Noise, not None",
    SETTINGS + "beta_r = 2.0": "beta_r needs an annotation",
    SETTINGS + "gamma: float": "gamma needs a default",
    SETTINGS + "gamma: float = 1": "write its default as 1.0",
    SETTINGS + "gamma: list = []": "gamma: default must be a finite number",
    SETTINGS + "warmup: int = 1": "warmup has a meaning",
    SETTINGS + "gamma: float = parts.parameter(1.0, search=(2, 3))": "must hold the default",
    variant("Bonus", "at(self, step, width): return 1.0"): r"needs a method of\(self, step, width",
    variant("Bonus", "of(self, width): return 1.0"): r"needs a method of\(self, step, width",
    variant("Bonus", "of(self, step, width): pass"): "Mine.of must return one float",
    variant("Bonus", "of(self, s, w): return self.betta"): r"(?s)Mine.of cannot.*betta.*line 6",
    variant("Bonus", "of(self, s, w): return np.ones(2)[0]"): "make arrays in __init__",
    variant("Bonus", "of(self, s, w): return w", setup="self.b = [1]"): "b must be a number",
    variant("Bonus", "of(self, s, w): return 1 - w", setup="self.is_rising = True"): "or falls",
    variant("Noise", "draw(self, zeta): self.n += 1", setup="self.n = 0"): "assign an attribute",
    variant("Selector", "choose(self, v, s, r): return v[0]"): "must return one int",
}


@pytest.mark.parametrize("code", MISTAKES, ids=MISTAKES.values())
def test_a_mistake_is_named_before_anything_runs(code, tmp_path):
    with pytest.raises(abfsim.InputError, match=MISTAKES[code]) as caught:
        abfsim.Experiment(instances.linear(), str(written(tmp_path, code)), 10)
    assert "abfsim_kernels" not in str(caught.value)


UNCOMPILABLE = {
    "x = self.betta": "Unknown attribute 'betta'",
    "x = betta": "'betta' is not defined",
    "x = np.ones(2)[0]": "make arrays in __init__",
    "self.row[:] = -self.row": "Loop over the entries",
    "width = [width, 2.0][0]": "a new array or list",
    "self.count += 1": "cannot assign an attribute, such as count",
    "x = plain(width)": "cannot use plain",
    "x = math.exp(self.row)": "Numba has no exp(array",
    "x = self.same(width, 1)": "too many positional arguments",
}
WITH_A_HELPER = """\
def plain(width): return width
class Mine(parts.Bonus):
    def __init__(self): self.row, self.count = np.zeros(2), 0
    def of(self, step, width): return self.helper(width)
    def same(self, width): return width
    def helper(self, width):
        width += 1
        {}
        return width
"""


@pytest.mark.parametrize("line", UNCOMPILABLE)
def test_what_does_not_compile_is_told_in_three_lines(line, tmp_path):
    code = WITH_A_HELPER.format(line)
    path = written(tmp_path, code + SETTINGS + "def new_bonus(self, problem): return Mine()")
    with pytest.raises(abfsim.InputError, match=r"Mine\.of cannot be compiled") as caught:
        abfsim.Experiment(instances.linear(), str(path), 10)
    cause, place, shown = map(str.strip, str(caught.value).splitlines())
    assert UNCOMPILABLE[line] in cause
    assert "abfsim_kernels" not in cause
    assert (place, shown) == (f"{path}, line 11", line)


def test_the_method_itself_may_hold_the_mistake(tmp_path):
    path = written(tmp_path, variant("Bonus", "of(self, s, w): return self.betta"))
    with pytest.raises(abfsim.InputError, match=r"betta.*\n.*mine\.py, line 6\n +def of"):
        abfsim.Experiment(instances.linear(), str(path), 10)


def test_code_without_a_file_still_has_its_line_named():
    exec(HEAD + variant("Bonus", "of(self, s, w): return self.betta"), {})
    with pytest.raises(abfsim.InputError, match=r"betta.*\n +<string>, line 6$"):
        abfsim.Experiment(instances.linear(), "mine", 10)


FAULTY = """
class Noise(parts.Noise):
    def __init__(self, dim, fault):
        self.fault, self.matrix = fault, np.eye(dim + (fault == 1)) * (-1 if fault == 2 else 1)

    def draw(self, zeta):
        zeta.add_normal(zeta.steps if self.fault == 3 else 0, self.matrix, 1 / (self.fault != 4))
        self.matrix[0, 99 * (self.fault == 5)] = self.matrix[0, 0]

class Bonus(parts.Bonus):
    def __init__(self, fault):
        self.fault = fault

    def of(self, step, width):
        return math.sqrt(width - (self.fault == 6) * 99)

class Selector(parts.Selector):
    def __init__(self, fault):
        self.fault = fault

    def choose(self, values, summed_values, random):
        return len(values) - (self.fault != 7)

@parts.algorithm("faulty")
class Settings(parts.VariantOfRELSVI):
    fault: int = 0

    def new_noise(self, problem):
        return Noise(problem.dim, self.fault)

    def new_bonus(self, problem):
        return Bonus(self.fault)

    def new_selector(self, problem):
        return Selector(self.fault)
"""


def test_a_mistake_that_shows_only_in_a_run_is_named(tmp_path):
    path, env = written(tmp_path, FAULTY), instances.linear()
    assert abfsim.run(env, str(path), 5).finished
    messages = ["shape is not", "not positive semidefinite", "step outside", "noise is not finite"]
    messages += ["indexes past", "bonus is not finite", "member outside"]
    for fault, message in enumerate(messages, start=1):
        with pytest.raises(abfsim.InputError, match=f"faulty:fault={fault}: .*{message}"):
            abfsim.run(env, f"{path}:fault={fault}", 5)


def test_a_class_without_the_decorator_never_takes_the_posters_name():
    class Forgotten(abfsim.parts.VariantOfREPO):
        pass

    with pytest.raises(abfsim.InputError, match="Forgotten needs the decorator"):
        Forgotten()


def test_a_contraction_says_what_it_cannot_go_with():
    spec, env = str(ROOT / "examples/variants/contracted_features.py"), instances.linear()
    with pytest.raises(abfsim.InputError, match="a contraction replaces the warmup"):
        abfsim.Experiment(env, f"{spec}:warmup=5", 10)
    with pytest.raises(abfsim.InputError, match=r"a contraction.*need an array"):
        abfsim.make_algorithm(spec).agent(env.features.__getitem__, 4).act(0, 0)


@pytest.mark.parametrize("value", [[1.0], 2**70, np.array([None])])
def test_a_noise_with_an_attribute_that_has_no_type_is_named(value):
    class Odd(parts.Noise):
        def __init__(self):
            self.value = value

        def draw(self, zeta):
            pass

    class WithOddNoise(parts.VariantOfRELSVI):
        def new_noise(self, problem):
            return Odd()

    variant = parts.algorithm(f"odd-noise-{type(value).__name__}")(WithOddNoise)
    with pytest.raises(abfsim.InputError, match=r"Odd\.draw cannot be compiled"):
        abfsim.run(instances.linear(), variant(), 5)
