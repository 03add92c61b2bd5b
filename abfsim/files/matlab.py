"""Reading the variables of a MATLAB file."""

import contextlib
import math
import struct
import warnings
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .. import archives
from ..errors import InputError
from ..models.array_layouts import lists_next_states
from ..models.distributions import ROUNDING_MISS

_HEADER_BYTES = 128
_COMPRESSED = 15
_OCTAVE_STARTS = (b"# Created by Octave", b"# name:", b"Octave-1-", b"\x89HDF", b"\x1f\x8b")


def read_matlab(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
    """The variables that are wanted. A cell array becomes a list, and a struct its fields."""
    import scipy.io

    try:
        with path.open("rb") as file:
            if file.read(_HEADER_BYTES).startswith(_OCTAVE_STARTS):
                raise InputError(f"{path} is in Octave's own format. Save it with save -v7")
        if scipy.io.matlab.matfile_version(path)[0] == 2:
            raise InputError(f"{path} is in MATLAB's HDF5 format. Save it with save(..., '-v7')")
        archives.require_unpacked(path, _unpacked_bytes(path))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with contextlib.suppress(TypeError):  # a MATLAB object has no shape to list
                shapes = [shape for _, shape, kind in scipy.io.whosmat(path) if kind == "cell"]
                archives.require_unpacked(path, sum(8 * math.prod(shape) for shape in shapes))
            loaded = scipy.io.loadmat(path)
    except InputError:
        raise
    except Exception as error:  # SciPy raises many kinds on a damaged file
        raise InputError(f"{path} is damaged, cut short or no .mat file ({error})") from None
    fields = [field for item in loaded.items() if item[0][:2] != "__" for field in _fields(*item)]
    wanted = {name: value for name, value in fields if is_wanted(name)}
    for name, value in wanted.items():
        if isinstance(value, np.ndarray) and value.dtype.names:
            raise InputError(f"{name} is a MATLAB object or an array of structs. Save plain arrays")
    # MATLAB stores small whole numbers in one byte each, and they grow when converted.
    archives.require_unpacked(path, sum(8 * value.size for value in wanted.values()))
    return {name: _plain(value) for name, value in wanted.items()}


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A variable, or else each field of a single struct, named as in mdp.P."""
    import scipy.io

    if isinstance(value, scipy.io.matlab.MatlabOpaque):
        yield value["s0"][0].decode() if name == "None" else name, value
    elif isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _fields(f"{name}.{field}", value.flat[0][field])
    else:
        yield name, value


def _plain(value: Any) -> Any:
    is_cell = isinstance(value, np.ndarray) and value.dtype == object
    if is_cell:
        return [_plain(cell) for cell in value.ravel()]
    # The rows of a character matrix are padded to one length.
    return np.char.rstrip(value) if getattr(value, "dtype", np.dtype(int)).kind == "U" else value


def from_matlabs_habits(variables: dict[str, Any], layout: str | None) -> dict[str, Any]:
    """The same variables, with indices from 0 and a table in one layout."""
    variables = dict(variables)
    if isinstance(initial := variables.get("initial"), int | float) and initial != 0:
        raise InputError(
            f"initial = {initial:g} may count from 1, as MATLAB does, or from 0. Store it as a "
            "vector of probabilities, or pass initial= as an index from 0"
        )
    if (
        terminal := np.asarray(variables.get("terminal", ""))
    ).dtype.kind in "iuf" and terminal.size:
        if not np.isin(terminal, (0, 1)).all():
            raise InputError(
                "the terminal states may count from 1, as MATLAB does, or from 0. Store a flag for "
                "each state, or pass terminal= as indices from 0"
            )
        variables["terminal"] = terminal != 0
    if "transitions" in variables and "rewards" in variables:
        table = variables["transitions"], variables["rewards"], layout or variables.get("layout")
        arranged = dict(
            zip(("transitions", "rewards", "layout"), _in_one_layout(*table), strict=True)
        )
        variables |= {name: value for name, value in arranged.items() if value is not None}
    return variables


def _counted_from_0(next_states: Any, states: int) -> Any:
    if next_states.min() > 0 and next_states.max() < states:
        raise InputError(
            "the next states may count from 1, as MATLAB does, or from 0. Store probabilities "
            "P(s, s′, a), or save the table from 0 in an .npz file"
        )
    return next_states - (next_states.min() > 0)


def _in_one_layout(
    transitions: Any, rewards: Any, layout: str | None
) -> tuple[Any, Any, str | None]:
    """P and R may each be a cell array, with a matrix for each action, or an array of its own.

    Returns both in one layout, which is None if nothing shows that it is not the default.
    """
    if isinstance(transitions, list) and transitions and np.ndim(transitions[0]):
        layout, states, actions = layout or "ssa", transitions[0].shape[0], len(transitions)
        layout = _rewards_layout(rewards, states, actions, layout)
    elif _is_next_state_table(transitions, rewards):
        transitions = _counted_from_0(transitions, transitions.shape[layout == "ass"])
    elif layout is None and isinstance(transitions, np.ndarray) and _is_toolbox_array(transitions):
        transitions, layout = np.atleast_3d(transitions), "ssa"
    return _stacked(transitions, layout), _stacked(rewards, layout), layout


def _is_next_state_table(transitions: Any, rewards: Any) -> bool:
    """P(s, s′) of two states and one action could be one too, but has no rewards [S, A]."""
    if not (isinstance(transitions, np.ndarray) and lists_next_states(transitions)):
        return False
    is_matrix = len(transitions) == transitions.shape[1] and (transitions.sum(axis=1) == 1).all()
    return not is_matrix or getattr(rewards, "shape", ()) == (2, 2)


def _rewards_layout(rewards: Any, states: int, actions: int, preferred: str) -> str:
    shapes = {
        "ssa": (states, states, actions),
        "ass": (actions, states, states),
        "sas": (states, actions, states),
    }
    fitting = [
        name for name, shape in shapes.items() if getattr(rewards, "shape", ())[-3:] == shape
    ]
    return preferred if preferred in fitting or not fitting else fitting[0]


def _is_toolbox_array(transitions: Any) -> bool:
    """Whether it can be P(s, s′, a), and cannot be [S, A, S]."""
    if (
        transitions.ndim not in (2, 3)
        or len(transitions) != transitions.shape[1]
        or transitions.dtype.kind not in "biuf"
    ):
        return False
    if transitions.ndim == 2 or len(transitions) != transitions.shape[2]:
        return True
    misses = [np.abs(transitions.sum(axis=axis) - 1).clip(max=1) for axis in (1, 2)]
    return bool(misses[0].sum() < misses[1].sum() and misses[1].max() > ROUNDING_MISS)


def _stacked(cells: Any, layout: str | None) -> Any:
    """A cell array as an array in this layout. Sparse matrices stay a list, which has none."""
    if not (isinstance(cells, list) and cells and all(hasattr(c, "shape") for c in cells)):
        return cells
    are_vectors = all(1 in cell.shape for cell in cells) and max(cells[0].shape) > 1
    if are_vectors:  # of each action's rewards
        return np.column_stack([np.ravel(c.toarray() if hasattr(c, "tocoo") else c) for c in cells])
    if any(hasattr(cell, "tocoo") for cell in cells) or len({cell.shape for cell in cells}) > 1:
        return cells
    return np.stack(cells, axis=(layout or "sas").index("a"))


def _unpacked_bytes(path: Path) -> int:
    """The sizes that the compressed variables declare, read from their first bytes."""
    size = 0
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(_HEADER_BYTES)[-2:])
        while order and len(tag := file.read(8)) == 8:
            kind, length = struct.unpack(f"{order}II", tag)
            end = file.tell() + length
            if kind == _COMPRESSED:
                inner_tag = zlib.decompressobj().decompress(file.read(min(length, 4096)), 8)
                length = struct.unpack(f"{order}II", inner_tag)[1]
            size += length
            file.seek(end)
    return size
