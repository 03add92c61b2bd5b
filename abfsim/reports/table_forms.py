"""A table as text, Markdown, LaTeX and CSV. In each, users' text stays text."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
        lines = [[_one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        return "\n".join(
            "  ".join(
                cell.ljust(width) if place < self.text_columns else cell.rjust(width)
                for place, (cell, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in lines
        )

    def as_markdown(self) -> str:
        def escaped(cell: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", _one_line(cell))

        rules = [":--" if place < self.text_columns else "--:" for place in range(len(self.header))]
        lines = [map(escaped, self.header), rules, *(map(escaped, row) for row in self.rows)]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def as_latex(self) -> str:
        def line(row: list[str]) -> str:
            escaped = ("".join(_LATEX.get(c, c) for c in _one_line(cell)) for cell in row)
            return " & ".join(escaped) + r" \\"

        columns = "l" * self.text_columns + "r" * (len(self.header) - self.text_columns)
        head = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", line(self.header), r"\hline"]
        return "\n".join([*head, *map(line, self.rows), r"\hline", r"\end{tabular}", ""])

    def write(self, stem: Path) -> None:
        """As .csv, .md and .tex."""
        names = list(dict.fromkeys(name for record in self.records for name in record))
        columns = {name: [record.get(name) for record in self.records] for name in names}
        write_csv(stem.with_suffix(".csv"), [columns] if columns else [], names)
        archives.write_text(stem.with_suffix(".md"), self.as_markdown())
        archives.write_text(stem.with_suffix(".tex"), self.as_latex())


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text)
