"""Reading a delimited text file into named columns, with errors that name line and column."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas

from abfsim_kernels.arrays import Flags, Floats, Ints

from ..errors import InputError, note
from ..spreadsheets import unguarded
from . import cells

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100
_MOST_COLUMNS = 10_000
# Before version 3.1 pandas rounds the last bit carelessly unless it is asked not to.
_IS_EXACT = tuple(map(int, pandas.__version__.split(".")[:2])) >= (3, 1)
_EXACT_FLOATS = {} if _IS_EXACT else {"float_precision": "round_trip"}
# Other names of a column, without case and underscores. The first that a header has counts.
_ALIASES = {
    "state": ("states", "idstatefrom", "observation", "observations", "obs"),
    "action": ("actions", "idaction"),
    "nextstate": ("nextstates", "idstateto", "nextobservation", "nextobservations", "nextobs"),
    "probability": ("probabilities", "prob"),
    "reward": ("rewards",),
    "stepreward": ("steprewards",),
    "totalreward": ("totalrewards",),
    "episode": (
        "episodes",
        "episodeid",
        "episodeids",
        "episodeindex",
        "trajectory",
        "trajectoryid",
    ),
    "step": ("steps", "stepid", "stepindex", "timestep", "timesteps", "t"),
    "terminated": ("terminal", "terminals", "termination", "terminations", "isterminal"),
    "truncated": ("timeout", "timeouts", "truncation", "truncations", "timelimittruncated"),
    "done": ("dones", "isdone", "islast"),
    "episodestart": ("episodestarts", "isfirst"),
    "initial": (
        "start",
        "isstart",
        "isinitial",
        "initialstate",
        "startstate",
        "initialprobability",
        "startprobability",
    ),
    "discount": ("discountfactor", "gamma"),
}


class Texts(NamedTuple):
    """A column as its distinct texts, stripped, and each row's index into them."""

    distinct: list[str]
    codes: Ints

    def where(self, test: Callable[[str], bool]) -> Flags:
        return np.array([test(text) for text in self.distinct], bool)[self.codes]


class Sheet:
    """The rows that are not empty. Columns in `fast` are left to pandas while they are plain."""

    def __init__(
        self,
        path: Path | str,
        text: str,
        required: Sequence[str],
        optional: Sequence[str] = (),
        fast: Sequence[str] = (),
        first_of: Sequence[str] = (),
    ) -> None:
        self.path = path
        head = re.split(r"\r\n|\n|\r", text[: 2**20], maxsplit=_MOST_TITLE_LINES + 1)
        header_index, self._delimiter, header = _find_header(path, head, required)
        chosen = [name for name in first_of if _key(name) in _keys(header)][:1]
        self._places = _column_places(path, header_index, header, [*required, *optional, *chosen])
        below = re.match(rf"(?:[^\r\n]*(?:\r\n|\n|\r|$)){{{header_index + 1}}}", text)
        self._body = text[below.end() if below else 0 :].encode()
        self._first_line = header_index + 2
        first_row = _cells_of("".join(head[header_index + 1 : header_index + 2]), self._delimiter)
        self.header, self.title = header, "\n".join(head[:header_index])
        self.marks_missing = _is_from_r(head[header_index : header_index + 2], self._delimiter)
        if self.marks_missing and b"NA" in self._body:  # then every row must bear that out
            self.marks_missing = _is_from_r(self._body.decode().splitlines(), self._delimiter)
        if self.marks_missing and b"NA" in self._body:
            bare = rf'("[^"]*")|(?<![^{self._delimiter}\r\n])NA(?![^{self._delimiter}\r\n])'
            self._body = re.sub(bare.encode(), lambda found: found[1] or b"", self._body)
        self._width = max(len(header), len(first_row))
        if self._width > _MOST_COLUMNS:
            raise InputError(f"{path} has {self._width:,} columns; the limit is {_MOST_COLUMNS:,}")
        self._texts: dict[int, Texts] = {}
        self._plain: dict[int, Any] = {}
        self._parse(len(header), [self._places[name] for name in fast if name in self], first_row)
        self._note_unread_flags(
            [_cells_of(line, self._delimiter) for line in head[header_index + 1 : -1]]
        )

    def _note_unread_flags(self, first_rows: list[list[str]]) -> None:
        """Extra columns are common and harmless, but one of flags may mark ends by another name."""
        for place, name in enumerate(self.header):
            flags = {cells.parse_flag("".join(row[place:][:1]).strip()) for row in first_rows}
            if flags == {True, False} and name.strip() and not is_known(name):
                note(
                    f"{self.path}: the column {name} was not used. If it marks the steps that end "
                    "an episode, name it terminated"
                )

    def _parse(self, named_width: int, fast: list[int], first_row: list[str]) -> None:
        unnamed = range(named_width, self._width)
        starts_plain = [
            place
            for place in fast
            if self._delimiter in ",\t"
            and not re.search(r"[^-+.\de\s]", "".join(first_row[place:][:1]))
        ]
        if starts_plain and _has_leading_zero(self._body):  # which a number would lose
            starts_plain = []
        frame = self._read({*self._places.values(), *unnamed} - set(starts_plain))
        self._plain = {p: frame[p].to_numpy() for p in starts_plain if frame[p].dtype.kind in "if"}
        if len(self._plain) < len(starts_plain):
            frame = self._read({*self._places.values(), *unnamed} - set(self._plain))
        self._texts = {
            place: self._as_texts(frame[place])
            for place in (*self._places.values(), *unnamed)
            if place not in self._plain
        }
        is_filled = np.full(len(frame), any(v.dtype.kind == "i" for v in self._plain.values()))
        if not is_filled.all():
            for texts in self._texts.values():
                is_filled |= texts.where(bool)
            for values in self._plain.values():
                is_filled |= ~np.isnan(values)
        self._is_filled = is_filled
        if not is_filled.any():
            raise InputError(f"{self.path} has a header and no rows")
        if not is_filled.all():
            self._texts = {p: Texts(t.distinct, t.codes[is_filled]) for p, t in self._texts.items()}
            self._plain = {place: values[is_filled] for place, values in self._plain.items()}
        for place in unnamed:
            if (is_extra := self._texts[place].where(bool)).any():
                self._fail_too_wide(int(self.lines[np.argmax(is_extra)]))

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

    @staticmethod
    def _as_texts(column: Any) -> Texts:
        codes, distinct = pandas.factorize(column)
        # A cell that a short row lacks has code -1, and so reads as the "" added here.
        return Texts([*(unguarded(str(text).strip()) for text in distinct.tolist()), ""], codes)

    @property
    def lines(self) -> Ints:
        """The number of each row in the file."""
        return np.flatnonzero(self._is_filled) + self._first_line

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def place(self, row: Any, name: str) -> str:
        written = self.header[self._places[name]].strip()
        shown = name if _key(written) == _key(name) else written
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
        place = self._places[name]
        if place not in self._texts and self.plain_integers(name) is not None:
            self._texts[place] = self._as_texts(self._plain[place])
        elif place not in self._texts:
            distinct, codes = self._as_texts(self._read({place})[place])
            self._texts[place] = Texts(distinct, codes[self._is_filled])
        return self._texts[place]

    def plain_integers(self, name: str) -> Ints | None:
        values = self._plain.get(self._places[name])
        return values if values is not None and values.dtype.kind == "i" else None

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
        plain = [self._plain.get(self._places[name]) for name in names]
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
            usual_mark = "," if self._delimiter == ";" else "."
            if usual_mark in text:
                return usual_mark
            problem = "could be a decimal or a number of thousands. Write it as 1.2340 or as 1234"
        else:
            return "," if "," in found else "."
        self.refuse(self.texts(name).where(text.__eq__), name, problem)
        return "."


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


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _keys(header: list[str]) -> list[str]:
    """Another name for a column counts only where its own is absent."""
    keys = list(map(_key, header))
    chosen = {
        next((alias for alias in aliases if alias in keys), ""): key
        for key, aliases in _ALIASES.items()
        if key not in keys
    }
    return [chosen.get(key, key) if key else key for key in keys]


def is_known(name: str) -> bool:
    """Whether a model or a log can have a column of this name."""
    return any(_key(name) in (key, *aliases) for key, aliases in _ALIASES.items())


def _find_header(
    path: Path | str, lines: list[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The index, delimiter and cells of the first line that names the most required columns."""
    candidates = [
        (index, delimiter, _cells_of(line, delimiter))
        for index, line in enumerate(lines[: _MOST_TITLE_LINES + 1])
        for delimiter in _DELIMITERS
    ]

    def missing(candidate: tuple[int, str, list[str]]) -> list[str]:
        keys = _keys(candidate[2])
        return [name for name in required if _key(name) not in keys]

    best = min(candidates, key=lambda candidate: len(missing(candidate)))
    if len(missing(best)) == len(required):
        first = next((line for line in lines if line.strip()), "")[:200]
        raise InputError(
            f"{path} has no header with the columns {', '.join(required)}. Its first row has "
            f"{', '.join(re.split(f'[{_DELIMITERS}]', first))}"
        )
    if missing(best):
        raise InputError(
            f"{path}, row {best[0] + 1}: the header lacks the column "
            f"{' and '.join(missing(best))}. It has {', '.join(best[2])[:200]}"
        )
    return best


def _column_places(
    path: Path | str, header_index: int, header: list[str], names: list[str]
) -> dict[str, int]:
    keys = _keys(header)
    for name in names:
        if keys.count(_key(name)) > 1:
            raise InputError(f"{path}, row {header_index + 1}: the header has {name} twice")
    return {name: keys.index(_key(name)) for name in names if _key(name) in keys}
