"""A table's named columns, with errors that name row and column."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas

from abfsim_kernels.arrays import Array, Flags, Floats, Ints

from ..errors import InputError
from ..spreadsheets import unguarded
from . import cells
from .columns import flag_meant_by, is_known, key_of

_ROWS_GLANCED_AT, _MOST_SPELLINGS = 1000, 8  # to rule out most columns as flags, at little cost


class Texts(NamedTuple):
    """A column as its distinct texts, stripped, and each row's index into them."""

    distinct: list[str]
    codes: Ints

    def where(self, test: Callable[[str], bool]) -> Flags:
        return np.array([test(text) for text in self.distinct], bool)[self.codes]

    def without(self, rows: Flags) -> "Texts":
        """With these rows empty, and without the texts that only they had."""
        if not rows.any():
            return self
        used, codes = np.unique(np.where(rows, -1, self.codes), return_inverse=True)
        return Texts([self.distinct[code] for code in used], codes)


class Sheet:
    """`columns` has each place's cells, as numbers or as text, and `lines` each row's number.

    `places` says where the columns stand that are read, under abfsim's own names.
    """

    marks_missing = True  # whether a missing cell is empty, so that a word such as NA is a label
    decimal_mark = "."  # where a number could be read with either

    def __init__(
        self,
        path: Path | str,
        header: Sequence[str],
        places: dict[str, int],
        columns: dict[int, Any],
        lines: Ints,
    ) -> None:
        if not len(lines):
            raise InputError(f"{path} has a header and no rows")
        self.path, self.header, self.lines = path, header, lines
        self._places, self._columns, self._texts = places, columns, dict[int, Texts]()
        self.unread_flags = dict(self._other_flags())
        for flag in ("terminated", "truncated"):
            meant = [name for name in self.unread_flags if flag_meant_by(name) == flag]
            if flag not in self and len(meant) == 1:
                self._places[flag] = self.header.index(meant[0])
                del self.unread_flags[meant[0]]

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def unread(self) -> Iterator[tuple[str, Any]]:
        """The name and the cells of each column that is none of abfsim's."""
        for place, name in enumerate(self.header):
            is_other = name.strip() and not is_known(name) and place not in self._places.values()
            if is_other and place in self._columns:
                yield name, self._columns[place]

    def _other_flags(self) -> Iterator[tuple[str, Flags]]:
        for name, column in self.unread():
            if len(pandas.unique(column[:_ROWS_GLANCED_AT])) <= _MOST_SPELLINGS:
                distinct, codes = as_texts(column)
                flags = [cells.parse_flag(text) for text in distinct]
                if None not in flags:
                    yield name, np.array(flags, bool)[codes]

    def label_text(self, label: object) -> str:
        """A label that the user gave, as a cell shows it."""
        return str(label)

    def written(self, place: int) -> Any:
        """A column's cells, as far as possible as they were written."""
        return self._columns[place]

    def place(self, row: int, name: str) -> str:
        written = self.header[self._places[name]].strip()
        shown = name if key_of(written) == key_of(name) else written
        return f"{self.path}, row {self.lines[row]}, column {shown}"

    def refuse(self, is_bad: Flags, name: str, problem: str) -> None:
        """Raise for the first marked row, if any. `problem` follows the cell's text."""
        if is_bad.any():
            row = int(np.argmax(is_bad))
            texts = self.texts(name)
            text = texts.distinct[texts.codes[row]]
            shown = repr(text[:60]) if text else "an empty cell"
            raise InputError(f"{self.place(row, name)}: {shown} {problem}")

    def texts(self, name: str) -> Texts:
        if (place := self._places[name]) not in self._texts:
            self._texts[place] = as_texts(self.written(place))
        return self._texts[place]

    def _plain(self, name: str, kinds: str) -> Any:
        values = self._columns[self._places[name]]
        return values if values.dtype.kind in kinds else None

    def plain_integers(self, name: str) -> Ints | None:
        return self._plain(name, "i")

    def _converted(self, name: str, parse: Callable[[str], Any], problem: str) -> Floats:
        distinct, codes = self.texts(name)
        values = [parse(text) for text in distinct]
        self.refuse(np.array([value is None for value in values])[codes], name, problem)
        return np.array([value or 0 for value in values], float)[codes]

    def flags(self, name: str) -> Flags:
        return self._converted(name, cells.parse_flag, "is neither true nor false") > 0

    def steps(self, name: str, most: int) -> tuple[Ints, int]:
        """Steps from 0, and whether the file counts from 0 or from 1."""
        steps: Any = self.plain_integers(name)
        if steps is None:
            steps = self._converted(name, cells.parse_whole, "is not a whole number")
        first = steps.min()
        if first not in (0, 1):
            self.refuse(steps == first, name, "is the lowest step; steps count from 0 or from 1")
        self.refuse(steps >= most + first, name, f"is beyond the limit of {most:,} steps")
        return (steps - first if first else steps).astype(np.int64, copy=False), int(first)

    def numbers(
        self, *names: str, may_be_empty: bool = False, may_be_infinite: bool = False
    ) -> list[Floats]:
        """Columns that share a decimal mark. Where allowed, an empty cell is NaN, and -inf -∞."""
        plain = [self._plain(name, "if") for name in names]
        if may_be_empty and all(p is not None and not np.isinf(p).any() for p in plain):
            return [np.asarray(values, float) for values in plain]
        mark = self._decimal_mark(names)

        def parse(text: str) -> float | None:
            if may_be_infinite and text.lower() in cells.MINUS_INFINITY:
                return -np.inf
            if text.lower() in cells.TRUTHS:
                return cells.TRUTHS[text.lower()]
            is_missing = may_be_empty and text.lower() in cells.MISSING
            return np.nan if is_missing else cells.parse_number(text, mark)

        return [self._converted(name, parse, "is not a finite number") for name in names]

    def _decimal_mark(self, names: Sequence[str]) -> str:
        found: dict[str, tuple[str, str]] = {}
        for name in names:
            examples = cells.telling_examples(self.texts(name).distinct)
            found = {mark: (name, text) for mark, text in examples.items()} | found
        if "." in found and "," in found:
            problem = f"has a decimal comma, and {found['.'][1]!r} has a decimal point. Use one"
            name, text = found[","]
        elif list(found) == ["?"]:
            name, text = found["?"]
            if self.decimal_mark in text:
                return self.decimal_mark
            problem = "could be a decimal or a number of thousands. Write it as 1.2340 or as 1234"
        else:
            return "," if "," in found else "."
        self.refuse(self.texts(name).where(text.__eq__), name, problem)
        return "."


def as_texts(column: Array) -> Texts:
    codes, distinct = pandas.factorize(column)
    # A missing cell has code -1, and so reads as the "" added here.
    return Texts([*(unguarded(str(text).strip()) for text in distinct.tolist()), ""], codes)


def filled_rows(columns: Sequence[Any]) -> Flags:
    """Which rows have something in one of these columns."""
    is_filled = np.full(len(columns[0]), any(column.dtype.kind in "ib" for column in columns))
    for column in columns:
        if not is_filled.all():
            is_filled |= (
                ~np.isnan(column) if column.dtype.kind == "f" else as_texts(column).where(bool)
            )
    return is_filled
