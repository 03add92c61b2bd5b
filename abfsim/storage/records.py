"""From stored JSON to typed records, and errors that name a damaged file."""

import contextlib
import dataclasses
import functools
import json
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from abfsim_kernels.state import require

from .. import archives
from ..errors import InputError, TooLargeError

FORMAT = 4
"""Of results folders, checkpoints, searches and saved agents."""

Record = TypeVar("Record")
_field_types = functools.cache(typing.get_type_hints)


class NamedError(InputError):
    """An error whose message names the file already."""


@contextlib.contextmanager
def reading(path: Path, remedy: str = "Nothing was changed") -> Iterator[None]:
    """Whatever goes wrong in making sense of a file's content is that file's fault."""
    try:
        yield
    except NamedError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, OSError) as error:
        raise damaged(path, error, remedy) from None


def damaged(path: Path, error: Exception, remedy: str) -> NamedError:
    if isinstance(error, TooLargeError):
        return NamedError(f"{path}: {error}")
    cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    is_named = cause.startswith(str(path))
    problem = cause if is_named else f"{path} is damaged or does not belong here ({cause})"
    return NamedError(f"{problem}. {remedy}")


def pop_format(path: Path, content: Any) -> int:
    version = content.pop("format")
    require(type(version) is int and version >= 1, "it has no valid format version")
    if version > FORMAT:
        raise NamedError(
            f"{path} has format {version}, and this abfsim reads formats up to {FORMAT}. "
            "Upgrade abfsim; nothing was changed"
        )
    return version


def write_record(path: Path, record: object) -> None:
    text = json.dumps({"format": FORMAT, **vars(record)}, indent=1, default=vars)
    archives.write_text(path, text + "\n")


def read_record(path: Path, kind: type[Record], *upgrades: Callable[[Any], Any]) -> Record:
    with reading(path):
        content = json.loads(path.read_bytes())
        return upgraded_record(kind, content, pop_format(path, content), upgrades)


def upgraded_record(
    kind: type[Record], content: object, version: int, upgrades: Sequence[Callable[[Any], Any]]
) -> Record:
    """The first of `upgrades` leads from format 1 to 2, the next to 3, and so on."""
    for upgrade in upgrades[version - 1 :]:
        content = upgrade(content)
    return as_record(kind, content)


def as_record(kind: type[Record], content: Any, name: str = "its content") -> Record:
    """JSON content as the dataclass, list, dict or plain value that `kind` describes."""
    origin, inner = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is types.UnionType:
        fitting = [
            option for option in inner if _fits(typing.get_origin(option) or option, content)
        ]
        return as_record((fitting or inner)[0], content, name)
    require(_fits(origin, content), f"{name} cannot be {content!r:.60}")
    if dataclasses.is_dataclass(origin):
        fields = _field_types(origin)
        return kind(**{key: as_record(field, content[key], key) for key, field in fields.items()})
    if origin is list:
        content = [as_record(inner[0], item, name) for item in content]
    elif origin is dict:
        content = {key: as_record(inner[1], item, key) for key, item in content.items()}
    return content


def _fits(kind: Any, content: object) -> bool:
    if dataclasses.is_dataclass(kind):
        return type(content) is dict
    return kind is Any or type(content) is kind or (kind is float and type(content) is int)
