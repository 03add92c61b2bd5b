"""A table as text, Markdown, LaTeX and CSV. In each, users' text stays text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabulate import tabulate

from .. import archives
from ..spreadsheets import write_csv

_LATEX = {character: rf"\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class Table:
    """`records` has the exact values, and `rows` the same for reading."""

    records: list[dict[str, Any]]
    header: list[str]
    rows: list[list[str]]
    text_columns: int  # the first ones, which are aligned left

    def as_text(self) -> str:
        return self._rendered("simple", str)

    def _rendered(self, form: str, escaped: Callable[[str], str]) -> str:
        header, *rows = (
            [escaped(re.sub(r"[\x00-\x1f\x7f]", " ", cell)) for cell in row]
            for row in (self.header, *self.rows)
        )
        sides = ["left" if place < self.text_columns else "right" for place in range(len(header))]
        return tabulate(rows, header, form, colalign=sides if rows else None, disable_numparse=True)

    def write(self, stem: Path) -> None:
        """As .csv, .md and .tex."""
        names = list(dict.fromkeys(name for record in self.records for name in record))
        columns = {name: [record.get(name) for record in self.records] for name in names}
        write_csv(stem.with_suffix(".csv"), [columns] if columns else [], names)
        archives.write_text(stem.with_suffix(".md"), self._rendered("pipe", _markdown_text) + "\n")
        archives.write_text(
            stem.with_suffix(".tex"), self._rendered("latex_raw", _latex_text) + "\n"
        )


def _markdown_text(cell: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", cell)


def _latex_text(cell: str) -> str:
    return "".join(_LATEX.get(character, character) for character in cell)
