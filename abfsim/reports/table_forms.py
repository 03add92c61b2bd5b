"""A table as text, Markdown, LaTeX and CSV. In each, users' text stays text."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabulate import tabulate

from .. import archives, formulas
from ..spreadsheets import write_csv
from .latex import as_latex

Cell = Callable[[dict[str, Any]], str]

_MARKUP = re.compile(r"([\\`*_\[\]<>|&$~])")
_IN_FORMULAS = {r"\|": r"\Vert{}", "|": r"\vert{}", "<": r"\lt{}", ">": r"\gt{}"}


def cell(name: str, form: str = "") -> Cell:
    """One of a record's values in a format, or a dash if it has none."""
    return lambda record: "-" if record[name] is None else format(record[name], form)


@dataclass(frozen=True)
class Table:
    """`records` has the exact values, and `columns` says how each is shown under its header."""

    records: list[dict[str, Any]]
    columns: dict[str, Cell]
    text_columns: int  # the first ones, which are aligned left

    @property
    def rows(self) -> list[list[str]]:
        return [[shown(record) for shown in self.columns.values()] for record in self.records]

    def as_text(self) -> str:
        return self._rendered("simple", str)

    def _rendered(self, form: str, escaped: Callable[[str], str]) -> str:
        header, *rows = (
            [escaped(re.sub(r"[\x00-\x1f\x7f]", " ", text)) for text in row]
            for row in (list(self.columns), *self.rows)
        )
        sides = ["left" if place < self.text_columns else "right" for place in range(len(header))]
        rows = rows or [[""] * len(header)]  # without a row, LaTeX would get no columns
        return tabulate(rows, header, form, colalign=sides, disable_numparse=True)

    def write(self, stem: Path) -> None:
        """As .csv, .md and .tex."""
        names = list(dict.fromkeys(name for record in self.records for name in record))
        columns = {name: [record.get(name) for record in self.records] for name in names}
        write_csv(stem.with_suffix(".csv"), [columns] if columns else [], names)
        for suffix, form in {".md": ("pipe", _markdown), ".tex": ("latex_raw", as_latex)}.items():
            archives.write_text(stem.with_suffix(suffix), self._rendered(*form) + "\n")


def _markdown(cell: str) -> str:
    def formula(text: str) -> str:
        return "$" + re.sub(r"\\\||[|<>]", lambda found: _IN_FORMULAS[found[0]], text) + "$"

    return formulas.rewritten(cell, functools.partial(_MARKUP.sub, r"\\\1"), formula)
