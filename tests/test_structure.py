"""Which module may import and touch what."""

import ast
import graphlib
import importlib.util
import re

import pytest

from tests.conftest import ROOT

# A layer may import from those before it. "" is the modules that lie in the package itself.
LAYERS = {
    "abfsim": [
        *("", "models", "learners", "storage", "figures", "results", "offline", "agents"),
        *("algorithms", "parts", "running", "files", "studies", "reports", "cli", "__main__"),
    ],
    "abfsim_kernels": [
        *("", "jit", "simd", "exchange", "estimators", "planning", "skipping", "learners"),
        *("held", "variants", "world", "tally", "loop", "stepwise"),
    ],
}
PATHS = {
    ".".join(path.relative_to(root).with_suffix("").parts): path
    for root, package in ((ROOT, "abfsim"), (ROOT / "kernels", "abfsim_kernels"))
    for path in (root / package).rglob("*.py")
}
TREES = {name: ast.parse(path.read_text("utf-8")) for name, path in PATHS.items()}


def nodes(module, *kinds):
    return [node for node in ast.walk(TREES[module]) if isinstance(node, kinds)]


def imported_names(module):
    """Dotted, and also those imported inside a function or for type checkers."""
    for node in nodes(module, ast.Import):
        yield from (alias.name for alias in node.names)
    for node in nodes(module, ast.ImportFrom):
        relative = "." * node.level + (node.module or "")
        source = importlib.util.resolve_name(relative, module.rpartition(".")[0])
        yield from (f"{source}.{alias.name}" for alias in node.names)


def imported_modules(module):
    names = {name if name in PATHS else name.rpartition(".")[0] for name in imported_names(module)}
    return names & PATHS.keys()


def rank(module):
    package, layer, *inner = module.split(".")
    layers = LAYERS[package]
    return package == "abfsim", layers.index(layer if inner or layer in layers else "")


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_imports_point_one_way():
    imports = {module: imported_modules(module) for module in PATHS}
    assert "abfsim.models.mdp" in imports["abfsim.running.api"]
    assert [(a, b) for a, own in imports.items() for b in own if rank(b) > rank(a)] == []
    graphlib.TopologicalSorter(imports).prepare()  # raises on a cycle within a layer


def test_only_the_commands_import_the_public_names():
    users = {module for module in PATHS if "abfsim" in imported_names(module)}
    assert all(module.startswith("abfsim.cli.") for module in users)


def test_no_module_uses_anothers_underscored_names():
    # These build on Numba's own.
    modules = [module for module in PATHS if not module.startswith("abfsim_kernels.jit.")]
    foreign = []
    for module in modules:
        own = {node.name for node in nodes(module, ast.FunctionDef, ast.ClassDef)}
        own |= {node.id for node in nodes(module, ast.Name) if isinstance(node.ctx, ast.Store)}
        own |= {
            node.attr
            for node in nodes(module, ast.Attribute)
            if isinstance(node.ctx, ast.Store) and isinstance(node.value, ast.Name)
        }
        used = {node.attr for node in nodes(module, ast.Attribute)} - own
        used |= {piece for name in imported_names(module) for piece in name.split(".")}
        foreign += [(module, name) for name in used if is_private(name)]
    assert foreign == [("abfsim.cli.__init__", "_exit")]  # of os


def test_no_class_overrides_an_underscored_method_of_another_module():
    for module in PATHS.keys() - {"abfsim.__main__"}:
        for own in vars(importlib.import_module(module.removesuffix(".__init__"))).values():
            if isinstance(own, type) and own.__module__ == module:
                bases = [base for base in own.__mro__ if base.__module__ in PATHS.keys() - {module}]
                methods = {name for name, value in vars(own).items() if callable(value)}
                assert not [n for b in bases for n in methods & vars(b).keys() if is_private(n)]


def test_no_branch_tests_which_feedback_it_has():
    classes = {node.name for node in nodes("abfsim.learners.feedback", ast.ClassDef)}
    assert "Preferences" in classes
    names = re.compile(rf"'(totals|steps|labels|preferences|own)'|\b({'|'.join(classes)})\b")
    for module in [module for module in PATHS if ".format_" not in module]:
        tests = [node for node in nodes(module, ast.Call) if "isinstance" in ast.unparse(node.func)]
        for test in tests + nodes(module, ast.Compare):
            assert not names.search(ast.unparse(test)), module


@pytest.mark.parametrize("pattern", [r"(//|%) PACK", r">> 3\b|& 7\b|& \(PACK|_PACK_BITS"])
def test_only_the_layout_computes_a_place_in_a_pack(pattern):
    users = {
        module for module, path in PATHS.items() if re.search(pattern, path.read_text("utf-8"))
    }
    assert users == {"abfsim_kernels.simd.layout"}


def test_the_python_layer_knows_nothing_of_vectors():
    python_layer = [module for module in PATHS if module.startswith("abfsim.")]
    used = {name for module in python_layer for name in imported_modules(module) if "simd" in name}
    assert used == {"abfsim_kernels.simd.streams"}
