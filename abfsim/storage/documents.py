"""What a checkpoint and a saved agent have in common: a header, some arrays and a state."""

import functools
import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import abfsim_kernels
from abfsim_kernels.state import SHORTCUTS, require

from .. import archives
from ..archives import Arrays
from .records import FORMAT, pop_format

_STATE, _PACKED = "state.", "packed"
# Packing many small arrays into one record makes a checkpoint several times faster to write.
_MOST_BYTES_PACKED = 2**16


class Document(NamedTuple):
    """The content of a stored .npz file: a JSON header, plain arrays, and a learner's state."""

    header: dict[str, Any]
    arrays: Arrays
    state: Arrays
    version: int = FORMAT


def write_document(path: Path, kind: str, document: Document) -> None:
    """The header is stored as JSON, in the array named `kind`."""
    checksums = {"arrays": _checksum(document.arrays), "state": _checksum(document.state)}
    added = {"writer": _writer(), "checksums": checksums}
    header = json.dumps({"format": FORMAT, **document.header, **added})
    small = {name: a for name, a in document.state.items() if a.nbytes <= _MOST_BYTES_PACKED}
    record = np.empty((), [(name, array.dtype, array.shape) for name, array in small.items()])
    record[()] = tuple(small.values())
    state = {name: a for name, a in document.state.items() if name not in small}
    state |= {_PACKED: record} if small else {}
    named = {_STATE + name: array for name, array in state.items()}
    archives.write_arrays(path, {kind: np.array(header.encode())} | document.arrays | named)


def read_document(path: Path, kind: str, whole: bool = True) -> Document:
    """Read and check a document. Unless `whole`, the state holds only its small arrays."""
    arrays = archives.read_arrays(
        path, lambda name: whole or name == _STATE + _PACKED or not name.startswith(_STATE)
    )
    require(kind in arrays, f"it is no saved {kind}")
    header = json.loads(arrays.pop(kind).item())
    version = pop_format(path, header)
    state = {n.removeprefix(_STATE): arrays.pop(n) for n in list(arrays) if n.startswith(_STATE)}
    record = state.pop(_PACKED, np.empty((), []))
    state |= {name: record[name] for name in record.dtype.names or ()}
    if version > 1:
        checksums = header.pop("checksums")
        is_intact = checksums["arrays"] == _checksum(arrays)
        is_intact &= not whole or checksums["state"] == _checksum(state)
        require(is_intact, "an array was changed or removed after it was written")
    if header.pop("writer", None) != _writer():
        state = {name: array for name, array in state.items() if not name.startswith(SHORTCUTS)}
    return Document(header, arrays, state, version)


@functools.cache
def _writer() -> int:
    """A checksum of abfsim's source, since only the same code can make use of stored shortcuts."""
    packages = Path(abfsim_kernels.__file__).parent, Path(archives.__file__).parent
    sources = (source for package in packages for source in sorted(package.rglob("*.py")))
    return zlib.crc32(b"".join(source.read_bytes() for source in sources))


def _checksum(arrays: Arrays) -> int:
    """A checksum of arrays. It catches what shapes and ranges cannot, such as a transposition."""
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype.str} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(np.ascontiguousarray(array).ravel().data, checksum)
    return checksum
