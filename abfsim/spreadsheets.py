"""Columns as a data frame, or as a CSV file in which users' text stays text."""

import csv
import io
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import archives

if TYPE_CHECKING:
    import pandas

Frame: TypeAlias = "pandas.DataFrame"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_frame(columns: Mapping[str, Any]) -> Frame:
    import pandas  # which is slow to import

    return pandas.DataFrame(columns)


def guarded(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA_STARTS) else text


def write_csv(path: Path, tables: Iterable[Mapping[str, Any]], names: Iterable[str]) -> None:
    """Stack tables of columns under one header. A column that a table lacks is left empty."""
    names = list(names)
    with archives.replacing(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(names)
        for columns in tables:
            blank = [None] * len(next(iter(columns.values())))
            writer.writerows(zip(*(_cells(columns.get(n, blank)) for n in names), strict=True))
        text.detach()


def _cells(column: Any) -> list[Any]:
    values = column.tolist() if isinstance(column, np.ndarray) else column
    return [
        guarded(v) if isinstance(v, str) else None if isinstance(v, float) and math.isnan(v) else v
        for v in values
    ]
