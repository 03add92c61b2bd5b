"""Titles, axis labels and legends that fit their panel, at whatever size the figure is given."""

import functools
import re
import textwrap
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.textpath import text_to_path
from matplotlib.transforms import ScaledTranslation

from .. import formulas

_FORMULA_MARK = "\ue000"  # holds a formula's place while the text around it is wrapped
_SHORT_BRACKETS, _UNBROKEN_SPACE = re.compile(r"[(\[][^()\[\]]{,22}[)\]]"), "\ue001"
_MOST_LINES = 4
# Lengths are in points. A panel that is narrower than this, as a paper's column is, has small type.
_NARROW, _SMALL_TYPE, _USUAL_TYPE, _SMALLEST_TYPE = 300, 8.0, 10.0, 5.0
# The room that ticks, labels and titles take around the axes, in units of the type's size.
_BESIDE, _BELOW, _ABOVE = 8.0, 4.0, 2.0


class Label:
    """A user's text, which is shown as it is written, but for its marked formulas."""

    def __init__(self, text: str) -> None:
        self._formulas: list[str] = []
        self._text = formulas.rewritten(text, str, self._set_aside)

    def _set_aside(self, formula: str) -> str:
        self._formulas.append(f"${formula}$")
        return _FORMULA_MARK

    def wrapped(self, characters: int) -> dict[str, Any]:
        """The properties of a `Text` with lines of this length."""
        text = self._text
        if len(text) > characters:  # settings then break between two of them, not inside a number
            text = re.sub(r",(?=[a-z])", ", ", text)
        text = _SHORT_BRACKETS.sub(lambda found: found[0].replace(" ", _UNBROKEN_SPACE), text)
        lines = textwrap.wrap(text, characters, max_lines=_MOST_LINES, placeholder="…")
        text = "\n".join(lines).replace(_UNBROKEN_SPACE, " ")
        if self._formulas:
            text = text.replace("$", r"\$")
        for formula in self._formulas:
            text = text.replace(_FORMULA_MARK, formula, 1)
        return {"text": text, "parse_math": bool(self._formulas)}

    def within(self, points: float, size: float) -> dict[str, Any]:
        """The same, with the longest lines that fit this width in type of this size."""
        for characters in range(max(min(len(self._text), int(2.2 * points / size)), 6), 5, -2):
            if _width(properties := self.wrapped(characters)) * size <= points:
                break
        return properties | {"fontsize": size}


def _width(properties: dict[str, Any]) -> float:
    """In units of the type's size."""
    lines = properties["text"].splitlines()
    return max((_line_width(line, properties["parse_math"]) for line in lines), default=0.0)


@functools.lru_cache(1024)
def _line_width(line: str, has_formulas: bool) -> float:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        measure = text_to_path.get_text_width_height_descent
        return measure(line, FontProperties(size=100), has_formulas)[0] / 100


def _arranged(entries: list[dict[str, Any]], width: float) -> tuple[int, float]:
    """The most columns of a legend that fit this width, and its height, in units of the type."""
    sizes = [(_width(own) + 3.5, 1.25 * own["text"].count("\n") + 1.35) for own in entries]
    for count in range(len(entries), 0, -1):
        columns = np.array_split(sizes, count)  # as Matplotlib fills them
        if sum(column[:, 0].max() for column in columns) <= width:
            break
    return count, max(column[:, 1].sum() for column in columns)


class Lettering:
    """The texts around one panel. `named` has the lines for the legend, with their labels."""

    def __init__(self, ax: Axes, title: str, y_label: str, named: Mapping[Any, str]) -> None:
        self.ax = ax
        self._legend: Legend | None = None
        self._named = {line: Label(label) for line, label in named.items()}
        self._labels = {ax.title: Label(title), ax.yaxis.label: Label(y_label)}
        self._written = {text: text.get_text() for text in self._labels}

    def fit(self, has_room_below: bool = True) -> None:
        """Set the texts for the panel's present size. What the user has changed stays."""
        ax, place = self.ax, self.ax.get_subplotspec()
        rows, columns = place.get_topmost_subplotspec().get_geometry()[:2] if place else (1, 1)
        width, height = np.divide(ax.figure.bbox.size, (columns, rows)) * 72 / ax.figure.dpi
        size = _SMALL_TYPE if width < _NARROW else _USUAL_TYPE
        width -= _BESIDE * size
        if has_room_below:
            ax.tick_params(labelsize=size, which="both")
            ax.xaxis.label.set_fontsize(size)
        if self._named and (self._legend is None or ax.get_legend() is self._legend):
            height -= self._write_legend(width, height, size, has_room_below)
        spaces = (width, 1.05 * size), (height - (_BELOW + _ABOVE) * size, size)
        for (text, label), space in zip(self._labels.items(), spaces, strict=True):
            if text.get_text() == self._written[text]:
                text.set(**label.within(*space))
                self._written[text] = text.get_text()

    def _write_legend(self, width: float, height: float, size: float, is_below: bool) -> float:
        """Below the axes it covers no curve. Returns the height that it takes there."""
        drop, size = _BELOW * size, 0.87 * size
        while True:
            entries = [label.within(width - 3 * size, size) for label in self._named.values()]
            columns, lines = _arranged(entries, width / size * is_below)
            taken = size * (lines + 0.5)
            if taken <= 0.45 * height or size <= _SMALLEST_TYPE:
                break
            size -= 0.5
        look: dict[str, Any] = {"fontsize": size, "frameon": False, "labelspacing": 0.3}
        if is_below:
            shift = ScaledTranslation(0, -drop / 72, self.ax.figure.dpi_scale_trans)
            look |= {"bbox_to_anchor": (0.5, 0), "bbox_transform": self.ax.transAxes + shift}
            look |= {"loc": "upper center", "borderaxespad": 0, "borderpad": 0.1}
            look |= {"ncols": columns, "columnspacing": 1.0, "handletextpad": 0.5}
        # Matplotlib would hide a label that begins with an underscore.
        self._legend = self.ax.legend(list(self._named), ["-"] * len(entries), **look)
        for text, entry in zip(self._legend.get_texts(), entries, strict=True):
            text.set(**entry)
        return taken * is_below
