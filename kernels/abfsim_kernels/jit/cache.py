"""The disk cache: one checksummed file for each entry, named after all that its content depends on.

Numba's own cache misses an edit to a callee in another file, fails where nothing is writable, and
shares one index between processes that may write it at once. Here an entry is replaced atomically
and never changed, and any failure to read or write one only costs a compilation.

An entry is code that will be run, so it is trusted only if no other user could have written it.
"""

import contextlib
import hashlib
import os
import stat
import tempfile
import time
from pathlib import Path

import platformdirs
from numba import config

_SECONDS_KEPT_UNUSED = 30 * 24 * 3600
_CHECKSUM_BYTES = 32
_NAME, _DRAFT = "abfsim-code", ".abfsim-draft"
# Windows has no such number. There a user's cache folder is closed by its access list.
_USER = os.geteuid() if hasattr(os, "geteuid") else None


def _is_private(status: os.stat_result) -> bool:
    is_open = status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    return _USER is None or (status.st_uid == _USER and not is_open)


def _folder() -> Path:
    """The user's own folder. It has a second name, since in /tmp another may hold the first."""
    try:
        parent = Path(config.CACHE_DIR or platformdirs.user_cache_dir())  # type: ignore[attr-defined]
    except RuntimeError as error:  # the user has no home
        raise FileNotFoundError from error
    for folder in (parent / _NAME, parent / f"{_NAME}-{_USER}"):
        with contextlib.suppress(FileExistsError):
            folder.mkdir(stat.S_IRWXU, parents=True)
        if _is_private(status := folder.lstat()) and stat.S_ISDIR(status.st_mode):
            return folder
    raise PermissionError


def _checksum(name: str, content: bytes) -> bytes:
    """The checksum of an entry. Damaged machine code still unpickles, and would crash when run."""
    return hashlib.sha256(name.encode() + content).digest()


def _content(path: Path) -> bytes | None:
    with path.open("rb") as file:
        # The open file is checked too, since its folder could have been swapped in the meantime.
        if not _is_private(os.fstat(file.fileno())):
            return None
        checksum, content = file.read(_CHECKSUM_BYTES), file.read()
    return content if checksum == _checksum(path.name, content) else None


def read(name: str) -> bytes | None:
    """An entry's content, or None if it is missing, damaged or not to be trusted."""
    content = None
    with contextlib.suppress(OSError):
        content = _content(path := _folder() / name)
        os.utime(path)
    return content


def write(name: str, content: bytes) -> None:
    """Store an entry atomically, or do nothing if that fails."""
    with contextlib.suppress(OSError):
        descriptor, place = tempfile.mkstemp(_DRAFT, dir=_folder())
        draft = Path(place)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(name, content) + content)
            draft.replace(draft.with_name(name))
        finally:
            draft.unlink(missing_ok=True)


def remove_unused() -> None:
    """Remove old entries and drafts. Only its checksum shows that a file is an entry."""
    with contextlib.suppress(OSError):
        for path in filter(Path.is_file, _folder().iterdir()):
            is_old = time.time() - path.stat().st_mtime > _SECONDS_KEPT_UNUSED
            if is_old and (path.suffix == _DRAFT or _content(path)):
                path.unlink()
