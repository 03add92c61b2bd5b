"""A DataFrame or Parquet as a table's text, so that it gets the same checks as a file."""

import csv
import urllib.parse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas

from .. import checks
from ..errors import InputError
from ..labels import as_label
from .naming import natural_order
from .text import require_file

PARQUET_SUFFIXES = (".parquet", ".pq")
_PLAIN = ("string", "integer", "floating", "boolean", "empty")


def frame_text(frame: pandas.DataFrame, is_read: Callable[[str], bool]) -> str:
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    columns = []
    for name, column in frame.items():
        if column.dtype.kind == "f":
            column = column.astype(float)
        elif column.dtype.kind == "O" and pandas.api.types.infer_dtype(column) not in _PLAIN:
            column = _by_value(column) if is_read(str(name)) else column.map(lambda _: "")
        columns.append(column)
    plain = pandas.concat(columns, axis=1) if columns else frame
    return plain.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)


def _by_value(column: Any) -> Any:
    """Cells that print alike just if they are equal. An array's own text is shortened."""
    firsts: dict[Any, Any] = {}
    try:
        labels = [firsts.setdefault(label, label) for label in map(as_label, column.astype(object))]
    except TypeError as error:
        raise InputError(
            f"the cells of the column {column.name} cannot be compared ({error}). Give numbers, "
            "text or arrays"
        ) from None
    others = [label for label in firsts if not pandas.api.types.is_scalar(label)]
    is_by_identity = any(
        type(label).__eq__ is object.__eq__ and " at 0x" in str(label) for label in others
    )
    if is_by_identity or len(set(map(str, others))) < len(others):
        raise InputError(
            f"the cells of the column {column.name} have no text that tells them apart by value. "
            "Give numbers, text or arrays"
        )
    return pandas.Series(labels, column.index, object, column.name)


def read_parquet(path: Path) -> pandas.DataFrame:
    """A file, or a folder of parts. A folder named as in episode=3 gives its parts that column."""
    if not path.is_dir():
        require_file(path)
        return _read_part(path)
    places = [p.relative_to(path) for p in path.rglob("*") if p.suffix.lower() in PARQUET_SUFFIXES]
    parts = []
    for place in sorted(places, key=lambda place: natural_order(place.as_posix())):
        is_hidden = any(piece.startswith(("_", ".")) for piece in place.parts)
        if (path / place).is_file() and not is_hidden:
            keys = (piece.split("=", 1) for piece in place.parts[:-1] if "=" in piece)
            values = {key: urllib.parse.unquote(value) for key, value in keys}
            values = {k: v.replace("__HIVE_DEFAULT_PARTITION__", "") for k, v in values.items()}
            parts.append(_read_part(path / place).assign(**values))
    if not parts:
        raise InputError(f"{path} is a folder without any .parquet file")
    return pandas.concat(parts)


def _read_part(path: Path) -> pandas.DataFrame:
    arrow = checks.optional_module("pyarrow", "parquet")
    try:
        with path.open("rb") as file:
            return pandas.read_parquet(file)
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is damaged, cut short or no Parquet file ({error})") from None
