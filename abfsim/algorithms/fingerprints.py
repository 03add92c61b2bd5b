"""Telling users' learners apart, so that a results folder never mixes two of them.

Folders store the digest, so it is part of their format: a piece may be added only for what yields
none today. Arrays' shapes have a second digest, after a plus sign.
"""

import copyreg
import dis
import functools
import hashlib
import importlib.util
import inspect
import linecache
import numbers
import site
import sys
import sysconfig
import types
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from abfsim_kernels.jit.digests import nested_codes

from ..models.mdp import MDP, model_of

_LIBRARIES = ("builtins", "abc", "typing", "abfsim", "abfsim_kernels", "numpy", "scipy", "numba")
_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_BOOKKEEPING = ("_abc_impl", "_field_defaults", "_make")  # what Python adds to a class
_PLAIN = (type(None), numbers.Number, str, bytes, tuple)
_WRAPPED_FUNCTIONS = ("__func__", "fget", "fset", "func", "__wrapped__")

_before_running: dict[str, str] = {}


class _OpaqueError(Exception):
    """Something holds a value whose content cannot be read."""


class _State(tuple[Any, ...]):
    """What an object consists of. In it, the classes and functions of libraries count by name."""


class _Layout(str):
    """An array's shape and type."""


def code_name(code: object) -> str:
    return getattr(getattr(code, "func", code), "__name__", type(code).__name__)


def code_fingerprint(*codes: object) -> str:
    """A digest of the code, and of every value and helper of the user's that it holds or names."""
    try:
        pieces = [piece for code in codes for piece in _pieces(code, {})]
    except (_OpaqueError, RecursionError) as error:  # then no two runs count as the same
        return f"not comparable (it holds a {error}) {uuid.uuid4().hex[:8]}"
    digest = _digest([piece for piece in pieces if not isinstance(piece, _Layout)])
    if layouts := [piece for piece in pieces if isinstance(piece, _Layout)]:
        digest += f"+{_digest(layouts)[:6]}"
    return _before_running.get(digest, digest)


def _digest(pieces: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(pieces).encode()).hexdigest()[:12]


def mark_as_run(fingerprint: str, *codes: object) -> None:
    """Count what a learner's run has changed, such as a global counter or log, as no edit."""
    _before_running.setdefault(code_fingerprint(*codes), fingerprint)


def _pieces(value: object, seen: dict[int, Any], is_state: bool = False) -> Iterator[str]:
    if not isinstance(value, types.ModuleType):
        value = getattr(value, "py_func", value)  # of a function that Numba compiled
    if value is None or isinstance(value, numbers.Number | str | bytes | np.generic):
        yield repr(value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield hashlib.sha256(value.tobytes()).hexdigest()
        yield _Layout(f"{value.shape} {value.dtype}")
    elif isinstance(value, tuple):
        for item in value:
            yield from _pieces(item, seen, is_state or isinstance(value, _State))
    elif isinstance(value, set | frozenset):  # whose order changes from process to process
        yield from sorted("\n".join(_pieces(item, dict(seen), is_state)) for item in value)
    elif (
        is_state and isinstance(value, type | types.FunctionType) and _is_library(value.__module__)
    ):
        yield value.__qualname__
    elif id(value) not in seen:
        seen[id(value)] = value  # kept alive, so that no other value gets its id
        yield from _pieces(_contents(value), seen, is_state)


def _contents(value: Any) -> tuple[Any, ...]:
    """What decides how a value behaves."""
    if isinstance(value, functools.partial):
        return value.func, value.args, tuple(value.keywords.items())
    if inspect.ismethod(value):
        owner = value.__self__
        return value.__func__, _attributes(owner), _classes(type(owner))
    if inspect.isfunction(value):
        return _function_contents(value)
    if inspect.isclass(value):
        return value.__name__, _classes(value)
    if isinstance(value, types.ModuleType):  # a function that names it adds what it uses
        return ()
    if isinstance(value, MDP):
        return (model_of(value).fingerprint,)
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, dict | types.MappingProxyType | list):
        return f"{len(value)} items", tuple(value if isinstance(value, list) else value.items())
    if wrapped := tuple(getattr(value, name) for name in _WRAPPED_FUNCTIONS if name in dir(value)):
        return wrapped, *((value.args, value.keywords) if hasattr(value, "keywords") else ())
    if inspect.ismemberdescriptor(value) or type(value).__name__ == "_tuplegetter":
        return ()  # a field of a class with slots, or of a NamedTuple
    if callable(value):
        owner = getattr(value, "__self__", None)  # of a built-in method, such as a dict's get
        return code_name(value), type(value), _attributes(value), () if owner is None else (owner,)
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(2)  # what pickle would store
    except Exception:
        raise _OpaqueError(type(value).__name__) from None
    items = [tuple(item) if isinstance(item, Iterator) else item for item in reduced[1:]]
    return _State((type(value), reduced if isinstance(reduced, str) else tuple(items)))


def _function_contents(function: types.FunctionType) -> tuple[Any, ...]:
    code, scope = function.__code__, function.__globals__
    named = {name: scope.get(name) for name in code.co_names}
    near = {
        name: value
        for name, value in named.items()
        if not callable(value) or getattr(value, "__module__", None) == function.__module__
    }
    cells = tuple(inspect.getclosurevars(function).nonlocals.items())
    defaults = (function.__defaults__, tuple((function.__kwdefaults__ or {}).items()))
    if _is_library(function.__module__):
        return _source(function), defaults, cells, tuple(filter(_is_no_state, near.values()))
    names = dict.fromkeys(name for inner in nested_codes(code) for name in inner.co_names)
    far = [(name, scope[name]) for name in names if name in scope and name not in near]
    held = [scope.get(name) for name in names] + [value for _, value in cells]
    return (
        _source(function),
        defaults,
        cells,
        tuple(near.values()),
        tuple(_far_value(name, value) for name, value in far),
        tuple(piece for value in held for piece in _used_members(value, names)),
        tuple(_imported_sources(code)),
        (code,)
        if code.co_name == "<lambda>" and str(_source(function)).count("lambda") > 1
        else (),
        tuple(item for item in vars(function).items() if item[0] != "__wrapped__"),
    )


def _far_value(name: str, value: object) -> object:
    """A global from another module. A library's function counts only under another name."""
    home = getattr(value, "__module__", None) or type(value).__module__
    is_bound = not isinstance(getattr(value, "__self__", sys), types.ModuleType)
    is_plain = callable(value) and not is_bound and not isinstance(value, functools.partial)
    return () if is_plain and _is_library(home) and code_name(value) == name else value


def _used_members(module: object, names: dict[str, None], depth: int = 4) -> Iterator[Any]:
    if isinstance(module, types.ModuleType) and depth and not _is_library(module.__name__):
        for name in [name for name in names if name in vars(module)]:
            yield name, vars(module)[name]
            yield from _used_members(vars(module)[name], names, depth - 1)


def _imported_sources(code: types.CodeType) -> Iterator[bytes]:
    """The sources of the user's modules that a function imports when it runs."""
    for name in _imported_packages(code):
        if name and name not in (*_LIBRARIES, "__main__"):
            spec = importlib.util.find_spec(name)
            if spec and spec.has_location and not str(spec.origin).startswith(_INSTALLED):
                origin = Path(str(spec.origin))
                files = origin.parent.rglob("*.py") if origin.stem == "__init__" else [origin]
                yield from (file.read_bytes() for file in sorted(files))


@functools.lru_cache(maxsize=256)
def _imported_packages(code: types.CodeType) -> list[str]:
    steps = (step for inner in nested_codes(code) for step in dis.get_instructions(inner))
    return [step.argval.partition(".")[0] for step in steps if step.opname == "IMPORT_NAME"]


def _is_library(module_name: str | None) -> bool:
    top = str(module_name).partition(".")[0]
    if top in _LIBRARIES or top in sys.builtin_module_names:
        return True
    file = getattr(sys.modules.get(top), "__file__", None)
    return top != "__main__" and str(file).startswith(_INSTALLED)


def _is_no_state(value: object) -> bool:
    """Whether a library's value is code or a constant. Its dicts and objects may be caches."""
    return callable(value) or isinstance(value, _PLAIN)


def _classes(kind: type) -> tuple[Any, ...]:
    users = [base for base in kind.__mro__ if base.__module__.split(".")[0] not in _LIBRARIES]
    return tuple(map(_attributes, users))


def _attributes(owner: object) -> tuple[Any, ...]:
    is_class = inspect.isclass(owner)
    is_users = not (is_class and _is_library(owner.__module__))
    return tuple(
        (name, value)
        if (is_users or _is_no_state(value)) and not (is_class and name in _BOOKKEEPING)
        else (name,)
        for name, value in getattr(owner, "__dict__", {}).items()
        if not name.startswith("__") or inspect.isfunction(value)
    )


def _source(function: Any) -> Any:
    code = function.__code__
    try:
        lines, first = inspect.findsource(inspect.unwrap(function))
    except (OSError, TypeError):  # typed at a prompt
        return code.co_code, code.co_consts, code.co_names
    source = _first_block(tuple(lines[first:]))
    return (source, code) if _is_outdated(code) else source


@functools.lru_cache(maxsize=256)
def _first_block(lines: tuple[str, ...]) -> str:
    """The slow half of `inspect.getsource`, which each short run would otherwise repeat."""
    return "".join(inspect.getblock(list(lines)))


def _is_outdated(code: types.CodeType) -> bool:
    """Whether its file was edited after the import, so that the source is not what runs."""
    if code.co_filename.startswith(_INSTALLED) or not Path(code.co_filename).is_file():
        return False
    return code not in _compiled("".join(linecache.getlines(code.co_filename)))


@functools.lru_cache(maxsize=32)
def _compiled(source: str) -> set[types.CodeType]:
    try:
        return set(nested_codes(compile(source, "", "exec", dont_inherit=True)))
    except SyntaxError:
        return set()
