"""Compiled code is reused for as long as nothing that it depends on has changed, and no longer."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numba import njit

import abfsim
from abfsim import parts
from abfsim_kernels.jit import digests
from abfsim_kernels.jit.compiling import entry_point
from tests.conftest import ROOT

# A small tree of kernels from three files, with a user's part among them.
SCRIPT = """
import json, numpy as np, mine
from numba.core import event
from abfsim_kernels import stepwise
from abfsim_kernels.planning.selectors import Hedge
from abfsim_kernels.variants.adapters import SelectorAdapter
from abfsim_kernels.variants.random_numbers import Random

seed, values = np.random.SeedSequence(0), np.arange(100.0)
selectors = Hedge(100, 1.0, seed), SelectorAdapter(mine.Mine(), Random(seed))
with event.install_recorder("numba:run_pass") as passes:
    chosen = [stepwise.choose(selector, values, 30 * values) for selector in selectors]
names = {e.data["qualname"] for _, e in passes.buffer if e.data["module"][:5] != "numba"}
print(json.dumps([chosen, sorted({name.partition("choose_")[0] or "choose" for name in names})]))
"""
FILES = {
    "mine.py": """
import numpy as np
from abfsim_kernels.variants.kinds import Selector
import helpers

CONSTANT, TABLE = 10, np.array([0, 20])

class Mine(Selector):
    def choose(self, values, summed_values, random):
        return 1 + self.inner() + helpers.helper() + CONSTANT + TABLE[1] + helpers.FAR
    def inner(self):
        return 2
""",
    "helpers.py": "import numba\nFAR = 30\n@numba.njit\ndef helper(): return 3\n",
}
CHOSEN = [99, 66]
USERS_CODE = ["Mine.choose", "Mine.inner", "helper"]


class Tree:
    """A copy of the kernels, a user's files and a cache."""

    def __init__(self, path):
        self.path = path

    def start(self, **variables):
        variables |= {"PYTHONPATH": str(self.path), "NUMBA_CACHE_DIR": str(self.path / "cache")}
        command, variables = [sys.executable, "-Bc", SCRIPT], os.environ | variables
        return subprocess.Popen(command, cwd=self.path, env=variables, stdout=subprocess.PIPE)

    def run(self, **variables):
        """The members chosen, and the functions compiled. "choose" stands for machine code."""
        chosen, compiled = json.loads(self.start(**variables).communicate()[0])
        return chosen, [name for name in compiled if name not in USERS_CODE]

    def edit(self, name, old, new):
        text = (self.path / name).read_text("utf-8")
        assert text.count(old) == 1
        (self.path / name).write_text(text.replace(old, new), "utf-8")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Its cache was filled by two processes at once."""
    tree = Tree(tmp_path_factory.mktemp("tree"))
    shutil.copytree(ROOT / "kernels/abfsim_kernels", tree.path / "abfsim_kernels")
    for name, text in FILES.items():
        (tree.path / name).write_text(text)
    for process in [tree.start(), tree.start()]:
        assert json.loads(process.communicate()[0])[0] == CHOSEN
    return tree


@pytest.fixture
def tree(original, tmp_path):
    return Tree(shutil.copytree(original.path, tmp_path / "tree"))


@pytest.mark.process
def test_a_later_process_compiles_only_the_users_code(tree):
    tree.edit("abfsim_kernels/planning/selectors.py", "import math\n", "import math  # moved\n\n")
    assert tree.run() == (CHOSEN, [])


@pytest.mark.process
def test_every_edit_to_a_users_code_is_seen(tree):
    edits = [
        ("mine.py", "return 1 +", "return 2 +"),
        ("mine.py", "return 2\n", "return 3\n"),
        ("mine.py", "= 10,", "= 11,"),
        ("mine.py", "[0, 20]", "[0, 21]"),
        ("helpers.py", "FAR = 30", "FAR = 31"),
        ("helpers.py", "return 3", "return 4"),
    ]
    for count, edit in enumerate(edits, start=1):
        tree.edit(*edit)
        assert tree.run() == ([99, 66 + count], ["choose"])


@pytest.mark.process
@pytest.mark.parametrize(
    ("name", "old", "new", "chosen", "compiled"),
    [
        ("simd/streams.py", "    return first\n", "    return first - 1\n", 98, ["search"]),
        ("simd/elementary.py", "EXPONENT = -40.0", "EXPONENT = -4.0", 99, ["Hedge.choose"]),
        # Another type of result reaches the caller.
        (
            "simd/streams.py",
            "    return first\n",
            "    return 0.5\n",
            0.5,
            ["Hedge.choose", "search"],
        ),
    ],
)
def test_an_edit_to_a_kernel_compiles_what_depends_on_it(tree, name, old, new, chosen, compiled):
    tree.edit(f"abfsim_kernels/{name}", old, new)
    found, names = tree.run()
    assert (found, set(names) - {"choose"}) == ([chosen, 66], set(compiled))
    assert "choose" in names


@pytest.mark.process
def test_a_new_override_is_found(tree):
    override = "class Random(Base):\n    def uniform(self): return 7\n"
    tree.edit("mine.py", "return 1 +", "return int(random.uniform()) + 1 +")
    assert tree.run()[0] == CHOSEN
    with (tree.path / "abfsim_kernels/variants/random_numbers.py").open("a") as file:
        file.write(f"Base = Random\n{override}")
    assert tree.run()[0] == [99, 73]


@pytest.mark.process
def test_another_optimisation_level_or_compiler_source_shares_nothing(tree):
    chosen, everything = tree.run(NUMBA_OPT="0")
    assert (chosen, {"choose", "search", "advance"} <= set(everything)) == (CHOSEN, True)
    assert tree.run() == (CHOSEN, [])
    tree.edit("abfsim_kernels/simd/lanes.py", "import operator\n", "import operator  # edited\n")
    assert tree.run() == (CHOSEN, everything)


@pytest.mark.process
def test_damaged_entries_are_compiled_again(tree):
    entries = sorted((tree.path / "cache").rglob("*-*/*"))
    contents = [entry.read_bytes() for entry in entries]
    for place, (entry, whole) in enumerate(zip(entries, contents, strict=True)):
        zeroed = whole[:512] + bytes(512) + whole[1024:]
        entry.write_bytes([zeroed, whole[:-9], b"", contents[place - 1]][place % 4])
    chosen, compiled = tree.run()
    assert (chosen, {"choose", "search", "advance"} <= set(compiled)) == (CHOSEN, True)
    assert tree.run() == (CHOSEN, [])


def test_only_the_compilers_sources_generate_code():
    """Every other function counts by its own bytecode. `mviewbuf` only gives Python addresses."""
    sources = {path: path.read_text("utf-8") for path in digests.PACKAGE.rglob("*.py")}
    users = {
        path for path, text in sources.items() if re.search(r"numba(?!\.mviewbuf)|llvmlite", text)
    }
    assert digests.PACKAGE / "simd/lanes.py" in users <= set(digests.COMPILER_SOURCES)


MEMBER = 0


def test_a_constant_or_a_class_that_changes_within_a_process_is_seen(monkeypatch):
    def new_class(offset):
        class Fixed(parts.Selector):
            def choose(self, values, summed_values, random):
                return MEMBER + offset

        return Fixed

    choose, values = entry_point(lambda part, x: part.choose(x, x, 0)), np.zeros(1)
    first = new_class(0)
    assert [choose(kind(), values) for kind in (first, new_class(10))] == [0, 10]
    monkeypatch.setitem(globals(), "MEMBER", 3)
    assert choose(first(), values) == 3


@njit
def shout(width):
    print("helper", width)


def test_a_part_may_print_and_take_named_arguments(capfd):
    class Talking(parts.Bonus):
        def of(self, step, width):
            print("part", self.scaled(width=1.0))
            shout(2.0)
            for _ in range(0):  # a call that LLVM removes
                self.unused()
            return width

        def scaled(self, factor=3, width=0.0):
            return factor * width

        def unused(self):
            pass

    @parts.algorithm("talking")
    class TalkingRELSVI(parts.VariantOfRELSVI):
        def new_bonus(self, problem):
            return Talking()

    abfsim.run(abfsim.make_env("random-linear"), TalkingRELSVI(), 1)
    assert set(capfd.readouterr().out.splitlines()) == {"part 3.0", "helper 2.0"}
