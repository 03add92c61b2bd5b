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

_HEADER_BYTES = 128
_COMPRESSED = 15
_OCTAVE_STARTS = (b"# Created by Octave", b"# name:", b"Octave-1-", b"\x89HDF", b"\x1f\x8b")


def read_matlab(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
    """The variables that are wanted. Cell arrays become nested lists, and structs their fields."""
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


def _fields(name: str, value: object) -> Iterator[tuple[str, Any]]:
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
        return [_plain(cell) for cell in (value if np.squeeze(value).ndim > 1 else value.ravel())]
    # The rows of a character matrix are padded to one length.
    return np.char.rstrip(value) if getattr(value, "dtype", np.dtype(int)).kind == "U" else value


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
