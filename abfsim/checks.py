"""Checks of single arguments. Each returns the value in its plain form, or raises InputError."""

import difflib
import importlib
import math
import numbers
import os
from collections.abc import Collection, Iterable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

AnyPath = str | os.PathLike[str]

MOST_STEPS = 100_000
MOST_EPISODES = 10**15
_REAL = (int, float, numbers.Real)  # the abstract class comes last, since it is slow to test


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """An integer, which may be written as a float such as 1e5."""
    if type(value) is int and least <= value <= most:  # an agent checks two at every step
        return value
    is_number = isinstance(value, _REAL) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and value == int(value) and value >= least):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if value > most:
        raise InputError(f"{name} can be at most {most:,}, not {value!r}")
    return int(value)


def number(
    name: str, value: Any, least: float = -math.inf, most: float = math.inf, *, strict: bool = False
) -> float:
    """A finite number within bounds, which `strict` excludes."""
    is_number = isinstance(value, _REAL) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value)):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if value < least or (strict and value == least):
        raise InputError(
            f"{name} must be {'above' if strict else 'at least'} {least:g}, not {value}"
        )
    if value > most or (strict and value == most):
        raise InputError(f"{name} must be {'below' if strict else 'at most'} {most:g}, not {value}")
    return float(value)


def band(value: object) -> str | None:
    """How a figure shows the seeds. None leaves that to their distribution."""
    return None if value is None else choice("band", value, ("mean", "quantiles"))


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def choice(what: str, value: object, options: Collection[str]) -> str:
    """One of some names. A misspelt one gets the nearest."""
    if isinstance(value, str) and value in options:
        return value
    nearest = difflib.get_close_matches(str(value).lower(), list(options), n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = f"Choose from: {', '.join(options)}" if options else "There are none"
    raise InputError(f"unknown {what} {value!r}.{hint} {listed}")


def horizon(value: object) -> int:
    return whole_number("horizon", value, most=MOST_STEPS)


def episodes(value: object, name: str = "episodes") -> int:
    return whole_number(name, value, most=MOST_EPISODES)


def seeds(value: object) -> tuple[int, ...]:
    """A count n for the seeds 0..n-1, or the seeds themselves."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return tuple(range(whole_number("seeds", value, most=10**6)))
    listed = tuple(whole_number("a seed", seed, least=0) for seed in value)
    if not listed or len(set(listed)) < len(listed):
        raise InputError(f"seeds must list at least one seed, and each once, not {list(listed)}")
    return listed


def finite_array(name: str, value: object, also: float = 0.0) -> NDArray[np.float64]:
    """A float64 copy with at least one entry, all of them finite or equal to `also`."""
    try:
        given = np.asarray(value)
    except (ValueError, TypeError):
        raise InputError(f"{name} must be a rectangular array of numbers") from None
    if given.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not values of type {given.dtype}")
    if given.size == 0:
        raise InputError(f"{name} is empty: its shape is {given.shape}")
    array = np.array(given, dtype=np.float64, order="C")
    is_finite = given.dtype.kind != "f" or np.count_nonzero(np.isfinite(array)) == array.size
    if not is_finite and (is_bad := ~np.isfinite(array) & (array != also)).any():
        place = first_place(is_bad)
        found = "NaN" if np.isnan(array[place]) else array[place]
        raise InputError(f"{name}{index_text(place)} is {found}; every entry must be finite")
    return array


def feature_array(value: object, *sizes: int, remedy: str = "") -> NDArray[np.float64]:
    """φ [S, A, d], whose `sizes` S and A may be known."""
    if callable(value):
        raise InputError(
            "features must be an array [S, A, d] here: only an agent takes a function. Stack its "
            "results for the states in the order of their labels"
        )
    features = finite_array("features", value)
    if features.ndim != 3 or features.shape[: len(sizes)] != sizes:
        known = " = ({}, {}, d)".format(*sizes) if sizes else ""
        raise InputError(f"features must have shape [S, A, d]{known}, not {features.shape}{remedy}")
    return features


def offered_actions(value: object, horizon: int, states: int, actions: int) -> NDArray[np.bool_]:
    """Flags [H or 1, S, A] from None (all), [S, A] or [H, S, A]."""
    if value is None:
        return np.ones((1, states, actions), bool)
    flags = finite_array("offered", value) != 0
    if flags.shape not in ((states, actions), (1, states, actions), (horizon, states, actions)):
        raise InputError(
            f"offered must have shape [S, A] = {(states, actions)} or [H, S, A], not {flags.shape}"
        )
    if not flags.any(axis=-1).all():
        raise InputError(f"offered{index_text(first_place(~flags.any(axis=-1)))} has no action")
    return flags.reshape(-1, states, actions)


def first_place(mask: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(int(index) for index in np.unravel_index(np.argmax(mask), mask.shape))


def index_text(place: Sequence[int]) -> str:
    return f"[{', '.join(map(str, place))}]" if len(place) else ""


def require_compiler() -> None:
    from numba import config

    if config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise InputError(
            "NUMBA_DISABLE_JIT is not supported: the kernels use vector instructions that exist "
            "only in compiled code. Unset it; a learner to debug can run as a PythonLearner"
        )


def optional_module(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(
            f'this needs the package {name}: run pip install ".[{extra}]" in the abfsim checkout'
        ) from None
