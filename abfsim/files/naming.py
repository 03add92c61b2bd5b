"""Numbering the states and actions that a file names."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np

from abfsim_kernels.arrays import Flags, Ints

from ..errors import note
from .cells import parse_whole
from .sheet import Sheet, Texts

EMPTY = -1
_MOST_GAPS_PER_LABEL = 4
_SHORTENED = re.compile(r"\[.*\s\.\.\.,?\s", re.DOTALL)
_NUMPY_SCALAR = re.compile(r"\bnp\.(?:u?int|float|bool|str)\w*\(([^()]*)\)")


def number_names(
    sheet: Sheet,
    *names: str,
    known: Sequence[Hashable] | None = None,
    blank: Collection[str] = (),
    skipped: Sequence[Flags] = (),
) -> tuple[Sequence[Hashable], list[Ints]]:
    """The labels of some columns, and each column as indices into them (EMPTY where `blank`).

    Each column may have rows that are `skipped`, which count as empty. The labels' order does not
    depend on that of the rows, and no number is ever used as an index.
    """
    columns = [
        Texts(["" if t in blank else t for t in distinct], codes)
        for distinct, codes in map(sheet.texts, names)
    ]
    for place, rows in enumerate(skipped):
        columns[place] = columns[place].without(rows)
    for name, column in zip(names, columns, strict=True):
        if any(map(_SHORTENED.search, column.distinct)):
            problem = "is an array that was printed with a gap. Pass the DataFrame, or Parquet"
            sheet.refuse(column.where(lambda text: bool(_SHORTENED.search(text))), name, problem)
    texts = {text for column in columns for text in column.distinct} - {""}
    # 01 and 001 are two names, unless the labels given are numbers.
    wholes = {t: None if known is None and re.match(r"0\d", t) else parse_whole(t) for t in texts}
    by_number = None not in wholes.values() and (
        known is None or all(isinstance(label, int) for label in known)
    )
    label_of: dict[str, Any] = wholes if by_number else {text: _composed(text) for text in texts}
    if known is not None:
        labels = known
    elif by_number:
        labels = _numbers(set(label_of.values()))
    else:
        labels = tuple(sorted(set(label_of.values()), key=natural_order))
        _note_lookalikes(sheet, names[0], labels)
    as_text = str if known is None else sheet.label_text
    index_of = {own if by_number else _composed(as_text(own)): i for i, own in enumerate(labels)}
    indices = []
    for name, column in zip(names, columns, strict=True):
        numbers = [index_of.get(label_of[text], -2) if text else EMPTY for text in column.distinct]
        indices.append(np.array(numbers, np.int64)[column.codes])
        if known is not None:
            sheet.refuse(indices[-1] == -2, name, f"is none of the {len(known)} {name}s given")
    return labels, indices


def compared(sheet: Sheet, *names: str) -> list[Ints]:
    """Some columns as numbers that are equal where their cells name the same, or else EMPTY."""
    numbers: dict[Any, int] = {"": EMPTY}
    columns = []
    for distinct, codes in map(sheet.texts, names):
        wholes = map(parse_whole, distinct)
        keys = (
            text if whole is None else whole for text, whole in zip(distinct, wholes, strict=True)
        )
        columns.append(np.array([numbers.setdefault(key, len(numbers)) for key in keys])[codes])
    return columns


def _composed(text: str) -> str:
    """A label in one form, however an accent is stored, and whether a 0 was NumPy's or Python's."""
    return unicodedata.normalize("NFC", _NUMPY_SCALAR.sub(r"\1", text))


def _numbers(used: set[int]) -> Sequence[int]:
    """Numbers as labels. Small gaps are filled, so that states from 0 keep their indices."""
    if not used or min(used) not in (0, 1) or max(used) > _MOST_GAPS_PER_LABEL * len(used):
        return tuple(sorted(used))
    filled = range(min(used), max(used) + 1)
    return filled if filled.start == 0 else tuple(filled)


def natural_order(text: Any) -> tuple[list[str], str]:
    """A key for sorting, by which s2 comes before s10."""
    return [
        piece.zfill(30) if piece.isdigit() else piece for piece in re.split(r"(\d+)", text)
    ], text


def _note_lookalikes(sheet: Sheet, name: str, labels: Sequence[Any]) -> None:
    seen: dict[str, str] = {}
    for label in labels:
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        if (twin := seen.setdefault(plain, label)) != label:
            note(f"{sheet.path}, column {name}: {twin!r} and {label!r} are taken to be different")
            return
