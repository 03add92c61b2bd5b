"""From a user's file to its text."""

import json
from pathlib import Path

from .. import memory
from ..errors import InputError

MOST_TEXT_BYTES = 2 * 10**9
_BYTES_PER_BYTE_READ = 12  # the text, the parser's tokens and the columns


def require_file(path: Path) -> int:
    """The size of a file that must exist."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    return path.stat().st_size


def read_text(path: Path, encoding: str | None = None) -> str:
    """Unicode, unless `encoding` says otherwise. A guessed code page could garble names."""
    size = require_file(path)
    if size > MOST_TEXT_BYTES:
        raise InputError(
            f"{path} has {memory.size_text(size)}; the limit is {memory.size_text(MOST_TEXT_BYTES)}"
        )
    memory.require(_BYTES_PER_BYTE_READ * size, f"reading {path}", "Split the file.")
    try:
        content = path.read_bytes()
        text = content.decode(encoding or json.detect_encoding(content))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except (UnicodeError, LookupError, TypeError) as error:
        if b"\0" in content and not encoding:
            raise InputError(f"{path} is not text, and its suffix names no other format") from None
        raise InputError(
            f"{path} is not text in {encoding or 'UTF-8 or UTF-16'} ({error}). Save it as UTF-8, "
            "or name a table's code page: encoding=cp1252 for Western European Windows, cp1251 "
            "for Cyrillic, gbk for Chinese"
        ) from None
    if "\0" in text:
        raise InputError(f"{path} is not text: it holds a NUL character. Save it as CSV")
    return text.removeprefix("\ufeff")
