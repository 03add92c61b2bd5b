"""Finding the algorithm that a user's Python file declares."""

import functools
import re
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from .. import checks
from ..errors import InputError
from ..learners.settings import Algorithm

FILE_SPEC = re.compile(r"((.*\.py)(?:::([^:]+))?)(?::(.*))?")
"""file.py, then optionally ::name, then optionally :settings."""

_MODULE = "abfsim_user_file"


def all_declared_in(path: Path) -> dict[str, type[Algorithm]]:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    found = _run(path.resolve(), path.read_bytes())
    if not found:
        raise InputError(f"{path} declares no algorithm: decorate a class with @parts.algorithm")
    return found


def declared_in(path: Path, name: str | None) -> type[Algorithm]:
    found = all_declared_in(path)
    if name is None and len(found) > 1:
        listed = " or ".join(f"{path.name}::{declared}" for declared in found)
        raise InputError(f"{path} declares several algorithms: write {listed}")
    return found[checks.choice(f"algorithm of {path}", name or next(iter(found)), found)]


@functools.cache
def _run(path: Path, content: bytes) -> dict[str, Any]:
    """Run a user's file, once for each content, since new classes would be compiled anew."""
    sys.path.insert(0, str(path.parent))  # as for a script, which may import its neighbours
    try:
        names = runpy.run_path(str(path), run_name=_MODULE)
    except Exception as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == str(path)
        ]
        place = f"{path}, line {lines[-1]}" if lines else path
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{place}: {kind}{error}") from error
    finally:
        sys.path.remove(str(path.parent))
    return {
        value.name: value
        for value in names.values()
        if isinstance(value, type) and issubclass(value, Algorithm)
        if value.__module__ == _MODULE and "name" in vars(value)
    }
