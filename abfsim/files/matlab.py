"""Reading the variables of a MATLAB file."""

import math
import struct
import warnings
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from .. import archives
from ..errors import InputError

_HEADER_BYTES = 128
_COMPRESSED = 15


def read_matlab(path: Path, names: Collection[str]) -> dict[str, Any]:
    """The variables with these names, in any letter case. A cell array becomes a list."""
    import scipy.io

    try:
        if scipy.io.matlab.matfile_version(path)[0] == 2:
            raise InputError(f"{path} is in MATLAB's HDF5 format. Save it with save(..., '-v7')")
        archives.require_unpacked(path, _unpacked_bytes(path))
        listed = [entry for entry in scipy.io.whosmat(path) if entry[0].lower() in names]
        # MATLAB stores small whole numbers in one byte each, and they grow when converted.
        dense = sum(8 * math.prod(shape) for _, shape, kind in listed if kind != "sparse")
        archives.require_unpacked(path, dense)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            loaded = scipy.io.loadmat(path, variable_names=[entry[0] for entry in listed])
    except InputError:
        raise
    except Exception as error:  # SciPy raises many kinds on a damaged file
        raise InputError(f"{path} is damaged, cut short or no .mat file ({error})") from None
    return {name: _plain(loaded[name]) for name, _, _ in listed if name in loaded}


def _plain(value: Any) -> Any:
    is_cell = isinstance(value, np.ndarray) and value.dtype == object
    return list(value.ravel()) if is_cell else value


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
