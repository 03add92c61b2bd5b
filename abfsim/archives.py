"""Writing and reading .npz files: atomically, within bounds, and without pickle."""

import contextlib
import functools
import math
import os
import shutil
import stat
import time
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from . import memory
from .errors import FileInUseError, InputError, StorageError

Arrays = dict[str, NDArray[Any]]

DRAFT_SUFFIX = ".abfsim-draft"
MOST_UNPACKED_BYTES = 8 * 10**9
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 1.0)  # seconds, for a reader to close a file


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on the disk.

    As when a file is written in place, a link is followed, and the permissions stay as they were.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{DRAFT_SUFFIX}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _new_draft(draft, target) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and not isinstance(error, FileInUseError):
            raise StorageError(
                f"cannot write {path}: {error.strerror or error}. What was stored before is "
                "unharmed; remove the cause and repeat the command"
            ) from error
        raise


@contextlib.contextmanager
def _new_draft(draft: Path, target: Path) -> Iterator[IO[bytes]]:
    """An empty file that at no time is open to more users than the target is."""
    exists = target.exists()
    if exists and not (target.is_file() and os.access(target, os.W_OK)):
        raise OSError("it is read-only" if target.is_file() else "it is not a plain file")
    with open(
        draft, "xb", opener=functools.partial(os.open, mode=0o600 if exists else 0o666)
    ) as file:
        if exists:
            _copy_permissions(target, draft)
        yield file


def _copy_permissions(source: Path, draft: Path) -> None:
    """Only root may give a file away, and some file systems have no permissions at all."""
    status = source.stat()
    if hasattr(os, "chown"):
        for owner in (-1, status.st_gid), (status.st_uid, -1):
            with contextlib.suppress(OSError):
                os.chown(draft, *owner)
    with contextlib.suppress(OSError):
        if draft.stat().st_gid == status.st_gid:
            shutil.copystat(source, draft)  # which includes an access list
        else:
            draft.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)


def _replace(draft: Path, path: Path) -> None:
    for pause in (0.0, *_PAUSES):
        time.sleep(pause)
        with contextlib.suppress(PermissionError):
            draft.replace(path)
            return
    raise FileInUseError(
        f"cannot replace {path}: it is read-only, or another program has it open. What was stored "
        "before is unharmed; remove the cause and repeat the command"
    )


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, **arrays)


def read_arrays(path: Path, is_wanted: Callable[[str], bool] = bool) -> Arrays:
    """The arrays of an .npz file. Sizes are checked from the headers, before anything unpacks."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            names = [name for name in names if is_wanted(name.removesuffix(".npy"))]
            require_unpacked(path, sum(_declared_bytes(path, archive, name) for name in names))
            arrays = {}
            for name in names:
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = npy.read_array(member)
                    if member.read(1):  # the checksum is compared only at the end
                        raise ValueError(f"{name} is longer than its header says")
            return arrays
    except (InputError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file") from None
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except Exception as error:  # NumPy and zipfile raise many kinds on a damaged file
        raise InputError(f"{path} is damaged, cut short or no .npz file ({error})") from None


def require_unpacked(path: Path, size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to {memory.size_text(size)}; the limit is "
            f"{memory.size_text(MOST_UNPACKED_BYTES)}"
        )
    # Checking an array makes a copy and some masks.
    memory.require(3 * size, f"unpacking {path}", "Store a large sparse model as a .csv table.")


def _declared_bytes(path: Path, archive: zipfile.ZipFile, name: str) -> int:
    with archive.open(name) as member:
        is_first = npy.read_magic(member) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, _, dtype = read_header(member)
    if dtype.hasobject:
        raise InputError(
            f"{path}: {name.removesuffix('.npy')!r} is a pickled object array, which could run "
            "code when loaded. Save plain numeric arrays"
        )
    return math.prod(shape) * max(dtype.itemsize, 8)
