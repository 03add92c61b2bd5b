"""A disk cache for compiled entry points, keyed on every kernel source.

Numba's own cache misses an edit to a callee in another file, fails where nothing is writable,
and shares one index between processes that may write it at once. Here an entry is one file,
named after everything that its machine code depends on.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import shutil
import sys
import time
import uuid
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.misc.appdirs import user_cache_dir

_SECONDS_KEPT_UNUSED = 30 * 24 * 3600
_CHECKSUM_BYTES = 32


@functools.cache
def _folder() -> Path:
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {np.__version__}".encode())
    for source in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(source.read_bytes())
    root = Path(numba.config.CACHE_DIR or user_cache_dir())  # type: ignore[attr-defined]
    return root / "abfsim-kernels" / digest.hexdigest()[:20]


def _checksum(payload: bytes) -> bytes:
    """Damaged machine code still unpickles, and would crash when it runs."""
    return hashlib.sha256(payload).digest()


def _remove_unused_versions() -> None:
    for version in _folder().parent.iterdir():
        if time.time() - version.stat().st_mtime > _SECONDS_KEPT_UNUSED:
            shutil.rmtree(version, ignore_errors=True)


class SourceKeyedCache(caching.NullCache):
    """The cache of one function. Any failure to read or write only costs a compilation."""

    def __init__(self, name: str) -> None:
        self._name = name
        _folder()  # hash the sources that were just imported, not a later edit

    def _path(self, signature: Any, codegen: Any) -> Path:
        checked = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        key = repr((signature, codegen.magic_tuple(), checked))
        return _folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            entry = self._path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        payload = entry[_CHECKSUM_BYTES:]
        if entry[:_CHECKSUM_BYTES] != _checksum(payload):
            return None
        with contextlib.suppress(OSError):
            os.utime(_folder())
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if any(getattr(kind, "is_foreign", False) for kind in sig):
            return  # an edit to a user's part would go unseen
        path = self._path(sig, cres.codegen)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        payload = serialize.dumps(cres._reduce())
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(_checksum(payload) + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            _remove_unused_versions()
