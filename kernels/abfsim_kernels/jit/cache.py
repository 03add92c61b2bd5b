"""The disk cache: one checksummed file for each entry, named after all that its content depends on.

Numba's own cache misses an edit to a callee in another file, fails where nothing is writable, and
shares one index between processes that may write it at once. Here an entry is replaced atomically
and never changed, and any failure to read or write one only costs a compilation.
"""

import contextlib
import hashlib
import os
import time
import uuid
from pathlib import Path

from numba import config
from numba.misc.appdirs import user_cache_dir

_SECONDS_KEPT_UNUSED = 30 * 24 * 3600
_CHECKSUM_BYTES = 32


def _folder() -> Path:
    return Path(config.CACHE_DIR or user_cache_dir(), "abfsim-code")  # type: ignore[attr-defined]


def _checksum(name: str, content: bytes) -> bytes:
    """The checksum of an entry. Damaged machine code still unpickles, and would crash when run."""
    return hashlib.sha256(name.encode() + content).digest()


def read(name: str) -> bytes | None:
    """An entry's content, or None if it is missing or damaged."""
    path = _folder() / name
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    checksum, content = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    return content if checksum == _checksum(name, content) else None


def write(name: str, content: bytes) -> None:
    draft = _folder() / f"draft-{uuid.uuid4().hex}"
    with contextlib.suppress(OSError):
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(_checksum(name, content) + content)
            draft.replace(draft.with_name(name))
        finally:
            draft.unlink(missing_ok=True)


def remove_unused() -> None:
    with contextlib.suppress(OSError):
        for entry in _folder().iterdir():
            if time.time() - entry.stat().st_mtime > _SECONDS_KEPT_UNUSED:
                entry.unlink()
