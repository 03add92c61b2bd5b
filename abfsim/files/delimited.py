"""A delimited text file as a sheet: finding its header, and cutting its rows into cells."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas

from ..errors import InputError
from .columns import Wanted, missing_columns
from .sheet import Sheet, as_texts, filled_rows

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100
_MOST_COLUMNS = 10_000
# Before version 3.1 pandas rounds the last bit carelessly unless it is asked not to.
_IS_EXACT = tuple(map(int, pandas.__version__.split(".")[:2])) >= (3, 1)
_EXACT_FLOATS = {} if _IS_EXACT else {"float_precision": "round_trip"}


class DelimitedSheet(Sheet):
    """The rows that are not empty. Columns in `fast` are left to pandas while they are plain."""

    def __init__(self, path: Path, text: str, wanted: Wanted, fast: Sequence[str] = ()) -> None:
        self.path = path
        head = re.split(r"\r\n|\n|\r", text[: 2**20], maxsplit=_MOST_TITLE_LINES + 1)
        header_index, self._delimiter, header = _find_header(path, head, wanted.required)
        places = wanted.places(header, f"{path}, row {header_index + 1}")
        below = re.match(rf"(?:[^\r\n]*(?:\r\n|\n|\r|$)){{{header_index + 1}}}", text)
        self._body = text[below.end() if below else 0 :].encode()
        self._first_line = header_index + 2
        first_row = _cells_of("".join(head[header_index + 1 : header_index + 2]), self._delimiter)
        self.title = "\n".join(head[:header_index])
        self.decimal_mark = "," if self._delimiter == ";" else "."
        self.marks_missing = _is_from_r(head[header_index : header_index + 2], self._delimiter)
        if self.marks_missing and b"NA" in self._body:  # then every row must bear that out
            self.marks_missing = _is_from_r(self._body.decode().splitlines(), self._delimiter)
        if self.marks_missing and b"NA" in self._body:
            bare = rf'("[^"]*")|(?<![^{self._delimiter}\r\n])NA(?![^{self._delimiter}\r\n])'
            self._body = re.sub(bare.encode(), lambda found: found[1] or b"", self._body)
        self._width = max(len(header), len(first_row))
        if self._width > _MOST_COLUMNS:
            raise InputError(f"{path} has {self._width:,} columns; the limit is {_MOST_COLUMNS:,}")
        unnamed = range(len(header), self._width)
        used = [*places.values(), *unnamed]
        columns = self._parse(used, [places[name] for name in fast if name in places], first_row)
        self._is_filled = filled_rows([columns[place] for place in used])
        if not self._is_filled.all():
            columns = {place: column[self._is_filled] for place, column in columns.items()}
        lines = np.flatnonzero(self._is_filled) + self._first_line
        for place in unnamed:
            if (is_extra := as_texts(columns[place]).where(bool)).any():
                self._fail_too_wide(int(lines[np.argmax(is_extra)]))
        super().__init__(path, header, places, columns, lines)

    def _parse(self, used: list[int], fast: list[int], first_row: list[str]) -> dict[int, Any]:
        """Every column. Those that are `used` are text, unless they are `fast` and all numbers."""
        starts_plain = [
            place
            for place in fast
            if self._delimiter in ",\t"
            and not re.search(r"[^-+.\de\s]", "".join(first_row[place:][:1]))
        ]
        if starts_plain and _has_leading_zero(self._body):  # which a number would lose
            starts_plain = []
        frame = self._read({*used} - {*starts_plain})
        plain = {place for place in starts_plain if frame[place].dtype.kind in "if"}
        if len(plain) < len(starts_plain):
            frame = self._read({*used} - plain)
        return {place: column.to_numpy() for place, column in frame.items()}

    def written(self, place: int) -> Any:
        if (column := super().written(place)).dtype.kind != "f":
            return column
        return self._read({place})[place].to_numpy()[self._is_filled]

    def _read(self, as_text: set[int]) -> pandas.DataFrame:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", pandas.errors.DtypeWarning)
                return pandas.read_csv(
                    io.BytesIO(self._body),
                    sep=self._delimiter,
                    names=range(self._width),
                    dtype=dict.fromkeys(as_text, object),
                    keep_default_na=False,
                    na_values={place: [""] for place in set(range(self._width)) - as_text},
                    skip_blank_lines=False,
                    skipinitialspace=self._delimiter != "\t" and b" " in self._body,
                    **_EXACT_FLOATS,
                )
        except pandas.errors.EmptyDataError:
            raise InputError(f"{self.path} has a header and no rows") from None
        except pandas.errors.ParserError as error:
            if too_wide := re.search(r"fields in line (\d+)", str(error)):
                self._fail_too_wide(int(too_wide[1]) + self._first_line - 1)
            if unclosed := re.search(r"starting at row (\d+)", str(error)):
                line = int(unclosed[1]) + self._first_line
                raise InputError(
                    f"{self.path}, row {line}: a quotation mark is never closed"
                ) from None
            raise InputError(f"{self.path} cannot be read as a table: {error}") from None

    def _fail_too_wide(self, line: int) -> NoReturn:
        raise InputError(
            f"{self.path}, row {line}: there are more cells than the header has. "
            "A decimal comma needs semicolons between the cells"
        ) from None


def _has_leading_zero(body: bytes) -> bool:
    """Whether some cell starts with 0 and another digit. It runs in pieces that fit the cache."""
    characters = np.frombuffer(body, np.uint8)
    for first in range(0, len(body), 2**17):
        piece = characters[first : first + 2**17 + 2]
        follows_separator = piece[:-2] <= ord(",")
        if (follows_separator & (piece[1:-1] == ord("0")) & (piece[2:] - ord("0") < 10)).any():
            return True
    return bool(re.match(rb"0\d", body))


def _is_from_r(lines: list[str], delimiter: str) -> bool:
    """Whether these lines quote all their text. Then a bare NA is missing, and "NA" is a label."""
    bare = re.sub(r'"[^"]*"', "", delimiter.join(lines)).split(delimiter)
    is_no_text = re.compile(r"\s*([-+.,\deE]*|NA|NaN|-?Inf|TRUE|FALSE|True|False)\s*").fullmatch
    return all(map(is_no_text, set(bare)))


def _cells_of(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != "\t"))
    except csv.Error:
        return []


def _find_header(
    path: Path | str, lines: list[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The index, delimiter and cells of the first line that names the most required columns."""
    candidates = [
        (index, delimiter, _cells_of(line, delimiter))
        for index, line in enumerate(lines[: _MOST_TITLE_LINES + 1])
        for delimiter in _DELIMITERS
    ]

    best = min(candidates, key=lambda candidate: len(missing_columns(candidate[2], required)))
    if len(missing_columns(best[2], required)) == len(required):
        first = next((line for line in lines if line.strip()), "")[:200]
        raise InputError(
            f"{path} has no header with the columns {', '.join(required)}. Its first row has "
            f"{', '.join(re.split(f'[{_DELIMITERS}]', first))}"
        )
    return best
