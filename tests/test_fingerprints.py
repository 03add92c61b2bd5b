"""A results folder tells an edited learner from the one that it stored."""

import importlib
import linecache
import sys

import pytest

import abfsim
from abfsim.algorithms import users_learners
from abfsim.algorithms.fingerprints import code_fingerprint
from tests import released
from tests.instances import tabular

HEAD = """
import abc, dataclasses, enum, functools, logging, threading, types
import numpy as np
import settings

LOG = logging.getLogger("mine")

@dataclasses.dataclass
class Config:
    action: int

class Base(abc.ABC):
    def __init__(self, problem, rng, config=None):
        self.shape, self.config = (problem.horizon, problem.states), config
    def policy(self, initial_state):
        LOG.debug("planning")
        return np.full(self.shape, self.choose())
    def observe(self, states, actions, total_reward):
        pass
"""


def choosing(expression, before="", body=""):
    return f"{before}\nclass Own(Base):\n    {body}\n    def choose(self): return {expression}\n"


# Each holds the edited number at $, or reads it from the module `settings`.
LEARNERS = {
    "dict in partial": choosing("self.config['a']")
    + "Own = functools.partial(Own, config={'a': $})",
    "dataclass in partial": choosing("self.config.action")
    + "Own = functools.partial(Own, config=Config($))",
    "global dict": choosing("TABLE['a'][0]", "TABLE = {'a': [$]}"),
    "bound dict method": choosing("get('a')", "get = {'a': $}.get"),
    "global set": choosing("min(SOME)", "SOME = {$, 7}"),
    "namespace": choosing("OWN.a", "OWN = types.SimpleNamespace(a=$)"),
    "enum": choosing("MODE.value", "MODE = enum.Enum('Mode', {'a': 0, 'b': 1})($)"),
    "object array": choosing("ALL[0]", "ALL = np.array([$, None])"),
    "array's shape": choosing("len(ALL) - 1", "ALL = np.zeros([(1, 2), (2, 1)][$])"),
    "array's type": choosing("ALL.itemsize // 8", "ALL = np.zeros(8, 'b').view('fd'[$])"),
    "static method": choosing("self.get()", body="get = staticmethod(lambda: $)"),
    "class method": choosing("self.get()", body="@classmethod\n    def get(cls): return $"),
    "property": choosing("self.a", body="@property\n    def a(self): return $"),
    "cached property": choosing(
        "self.a", body="@functools.cached_property\n    def a(self): return $"
    ),
    "cached helper": choosing("get()", "@functools.cache\ndef get(): return $"),
    "comprehension": choosing("[ACTION for _ in 'a'][0]", "ACTION = $"),
    "inner function": choosing("(lambda: get())()", "def get(): return $"),
    "one of two lambdas": choosing("get()", "both = (lambda: 0, lambda: 1)\nget = both[$]"),
    "library function": choosing("int(act(0))", "act = [np.sin, np.cos][$]"),
    "module's value": choosing("settings.ACTION"),
    "module's function": choosing("get()", "from settings import get"),
    "late import": choosing(
        "self.get()",
        body="def get(self):\n        from settings import ACTION as a\n        return a",
    ),
}


@pytest.fixture(autouse=True)
def _nothing_has_run(monkeypatch):
    monkeypatch.setattr("abfsim.algorithms.fingerprints._before_running", {})


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(source, number=0):
        (tmp_path / "mine.py").write_text(HEAD + source.replace("$", str(number)))
        (tmp_path / "settings.py").write_text(f"ACTION = {number}\ndef get(): return ACTION\n")
        forget()
        return importlib.import_module("mine").Own

    yield load
    forget()


def forget():
    for name in ("mine", "settings"):
        sys.modules.pop(name, None)
    importlib.invalidate_caches()
    linecache.clearcache()


@pytest.mark.parametrize("place", LEARNERS)
def test_an_edit_is_seen_wherever_it_is_and_no_edit_is_not(load, place, tmp_path):
    def run(number):
        learner = abfsim.PythonLearner(load(LEARNERS[place], number))
        return abfsim.run(tabular(), learner, 3, out=tmp_path / "out")

    assert run(0).parameters == run(0).parameters
    with pytest.raises(abfsim.InputError, match="parameter source"):
        run(1)


def test_a_learner_that_holds_only_what_the_first_release_saw_keeps_its_fingerprint():
    assert code_fingerprint(released.Alternating) == "90fe711d101e"


def test_a_folder_that_knows_no_shapes_opens_and_says_why_it_cannot_go_on(
    load, tmp_path, monkeypatch
):
    def run():
        return abfsim.run(tabular(), learner, 3, out=tmp_path / "out").parameters["source"]

    learner = abfsim.PythonLearner(load(LEARNERS["array's shape"]))
    with_shapes = code_fingerprint(learner.factory)
    with monkeypatch.context() as patch:
        patch.setattr(
            users_learners, "code_fingerprint", lambda *codes: code_fingerprint(*codes)[:12]
        )
        patch.setattr(users_learners, "mark_as_run", lambda *_: None)
        stored = run()
    assert abfsim.load(tmp_path / "out")[0].parameters["source"] == stored != with_shapes
    with pytest.raises(abfsim.InputError, match="leaves out the shapes of its arrays"):
        run()


def test_code_that_was_not_reloaded_is_not_taken_for_its_edited_file(load, tmp_path):
    source = choosing("$")
    stale = abfsim.PythonLearner(load(source, 0))
    (tmp_path / "mine.py").write_text(HEAD + source.replace("$", "1 "))
    abfsim.run(tabular(), stale, 3, out=tmp_path / "out")
    with pytest.raises(abfsim.InputError, match="parameter source"):
        abfsim.run(tabular(), abfsim.PythonLearner(load(source, "1 ")), 3, out=tmp_path / "out")


def test_what_its_own_run_changes_is_no_edit(load, tmp_path):
    learner = abfsim.PythonLearner(load(choosing("CALLS.append(1) or 0", "CALLS = []")))
    for _ in range(2):
        abfsim.run(tabular(), learner, 3, out=tmp_path / "out")
    assert sys.modules["mine"].CALLS == [1, 1, 1]


def test_what_cannot_be_compared_is_never_the_same(load):
    locked = load(choosing("int(LOCK.locked())", "LOCK = threading.Lock()"))
    assert "holds a lock" in code_fingerprint(locked) != code_fingerprint(locked)
