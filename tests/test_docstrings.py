"""Every class says what it is, and every public name has an example that runs."""

import ast
import doctest
import inspect
import re

import numpy as np
import pytest

import abfsim
from abfsim.algorithms import registry
from tests.test_structure import PATHS, nodes

PUBLIC = {
    name: value
    for module in (abfsim, abfsim.parts)
    for name in module.__all__
    if callable(value := getattr(module, name))
}
RAISED_BY_CIRCUMSTANCE = {"InputNote", "StorageError"}


def test_every_class_has_a_docstring():
    classes = [(module, node) for module in PATHS for node in nodes(module, ast.ClassDef)]
    assert [(module, node.name) for module, node in classes if not ast.get_docstring(node)] == []


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - RAISED_BY_CIRCUMSTANCE))
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch, undrawn_figures):
    text = inspect.getdoc(PUBLIC[name])
    if ">>>" not in text:  # it is returned by, or handed to, a name that has one
        other = re.search(r"See\s`(\w+)`\sfor\s[^.]*example", text)
        assert other and ">>>" in PUBLIC[other[1]].__doc__
        return
    monkeypatch.chdir(tmp_path)
    declared = dict(registry.DECLARED)
    names = {"abfsim": abfsim, "np": np, "__name__": "example"}
    example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    for added in registry.DECLARED.keys() - declared.keys():
        del registry.DECLARED[added]
    assert outcome.attempted and not outcome.failed
