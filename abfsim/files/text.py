"""From a user's file to its text."""

import math
from pathlib import Path

import charset_normalizer

from .. import memory
from ..errors import InputError

MOST_TEXT_BYTES = 2 * 10**9
_BYTES_PER_BYTE_READ = 12  # the text, the parser's tokens and the columns
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def require_file(path: Path) -> int:
    """The size of a file that must exist."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    return path.stat().st_size


def read_text(path: Path) -> str:
    size = require_file(path)
    if size > MOST_TEXT_BYTES:
        raise InputError(
            f"{path} has {memory.size_text(size)}; the limit is {memory.size_text(MOST_TEXT_BYTES)}"
        )
    memory.require(_BYTES_PER_BYTE_READ * size, f"reading {path}", "Split the file.")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    # Names in a table are no prose, so no reading is too messy, and valid UTF-8 always wins.
    readings = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    for reading in sorted(readings, key=lambda reading: reading.encoding != "utf_8"):
        text = str(reading)
        if "\0" not in text and (b"\0" not in content or len(text.splitlines()) > 1):
            return text
    raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV")
