"""Numba's long account of why a user's method does not compile, as a cause and a place."""

import dis
import inspect
import linecache
import re
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

_ASSIGNMENT = r"No definition for lowering \w+\.(\w+) = "
_UNDEFINED = r"name '(\w+)' is not defined"
# Tried in order. Numba nests its errors, so the last match of a pattern is the innermost.
_CAUSES = {
    r"NRT required|Only accept returning of array": (
        "this needs a new array or list, as arithmetic on a whole array and some of NumPy's "
        "functions do. Loop over the entries, and make arrays in __init__"
    ),
    _ASSIGNMENT: r"a part cannot assign an attribute, such as \1. Keep what changes in an array",
    r"Untyped global name '(\w+)'": (
        r"a part cannot use \1. Make a function its method, and data its attribute"
    ),
    r"\w+Error: +(?!No implementation|- Resolution)(\S.*)": r"\1",
    r">>> (.*)": r"Numba has no \1",
    r"\A(?:- Resolution.*\n)*(.*)": r"\1",
}


def explained(account: str, owner: type, method_name: str) -> str:
    cause = next(
        matches[-1].expand(wording)
        for pattern, wording in _CAUSES.items()
        if (matches := list(re.finditer(pattern, account)))
    )
    methods = [
        method.__code__
        for name, method in inspect.getmembers(owner, inspect.isfunction)
        if name != "__init__" and not str(method.__module__).startswith("abfsim_kernels.")
    ]
    start = getattr(owner, method_name).__code__
    places = [*_uses_of_the_name(account, methods), *_named_places(account, methods)]
    file, line = places[0] if places else (start.co_filename, start.co_firstlineno)
    return f"{cause}\n  {file}, line {line}\n    {linecache.getline(file, line).strip()}".rstrip()


def _named_places(account: str, methods: list[CodeType]) -> Iterator[tuple[str, int]]:
    """The user's lines that Numba names, from the method that is called last."""
    files = {Path(code.co_filename).name: code.co_filename for code in methods}
    for name, line in re.findall(r'([^/\\"\n]+)(?:", line | \()(\d+)[:)]', account):
        if name in files:
            yield files[name], int(line)


def _uses_of_the_name(account: str, methods: list[CodeType]) -> Iterator[tuple[str, int]]:
    """The lines that use the name, for the two mistakes of which Numba gives no place."""
    wanted = {("STORE_ATTR", name) for name in re.findall(_ASSIGNMENT, account)}
    wanted |= {("LOAD_GLOBAL", name) for name in re.findall(_UNDEFINED, account)}
    for code in methods:
        offsets = [
            op.offset for op in dis.get_instructions(code) if (op.opname, op.argval) in wanted
        ]
        for start, end, line in code.co_lines():
            if line and any(start <= offset < end for offset in offsets):
                yield code.co_filename, line
