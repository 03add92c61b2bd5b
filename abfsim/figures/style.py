"""How figures look. Nothing here touches pyplot or leaves Matplotlib's settings changed."""

import io
import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Floats

from .. import archives
from ..intervals import mean_and_margin
from .lettering import Label, Lettering

# Okabe and Ito's colour-blind safe palette without its yellow, and with a grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777")
_DASHES = ("-", "--", "-.", ":")
GUIDE: dict[str, Any] = {"color": "#555555", "linewidth": 0.9, "zorder": 1}
_MOST_SINGLE_RUNS = 20


class NotebookFigure(Figure):
    """Shows itself in a notebook without pyplot, and fits its texts to any size it is given."""

    def __init__(self, size: tuple[float, float]) -> None:
        self.letterings: dict[Axes, Lettering] = {}
        super().__init__(size, layout="constrained")

    def set_size_inches(self, *arguments: Any, **options: Any) -> None:
        super().set_size_inches(*arguments, **options)
        for lettering in self.letterings.values():
            lettering.fit()

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """With TrueType fonts: publishers refuse Matplotlib's default, Type 3."""
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def new_figure(panels: int = 1, columns: int = 3, width: float = 6.4, height: float = 4.4) -> Any:
    """A figure and its axes, in rows of up to `columns`. Sizes are those of a panel, in inches."""
    columns = min(columns, panels)
    rows = math.ceil(panels / columns)
    figure = NotebookFigure((width * columns, height * rows))
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(panels)]


def figure_of(ax: Axes | None) -> tuple[Any, Axes]:
    if ax is not None:
        return ax.figure, ax
    figure, axes = new_figure()
    return figure, axes[0]


def look_of(index: int) -> tuple[str, str]:
    """A colour and dashes. Neighbouring lines differ in both, for print in grey."""
    return COLOURS[index % len(COLOURS)], _DASHES[(index + index // len(COLOURS)) % len(_DASHES)]


def line_style(index: int) -> dict[str, Any]:
    colour, dashes = look_of(index)
    return {"color": colour, "linestyle": dashes, "linewidth": 1.7}


def draw_band(ax: Axes, x: ArrayLike, samples: Floats, index: int, **style: Any) -> Line2D:
    """The mean of [seeds, T] or [instances, seeds, T] with its 95% interval. Returns the line."""
    mean, margin = mean_and_margin(samples if samples.ndim == 3 else samples[None])
    (line,) = ax.plot(x, mean, **line_style(index) | style)
    low = np.maximum(mean - margin, 0) if (samples >= 0).all() else mean - margin
    shade(ax, line, low, mean + margin)
    return line


def draw_quantiles(ax: Axes, x: ArrayLike, runs: Floats, index: int) -> Line2D:
    """The median of [runs, T], its middle 50% and 90%, and the worst runs. Returns the line."""
    lowest, low, median, high, highest = np.quantile(runs, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0)
    (line,) = ax.plot(x, median, **line_style(index))
    shade(ax, line, lowest, highest)
    shade(ax, line, low, high)
    worst = runs[np.argsort(runs[:, -1])[-_MOST_SINGLE_RUNS:]]
    curves = [np.column_stack([x, run]) for run in worst if run[-1] > highest[-1]]
    ax.add_collection(LineCollection(curves, colors=line.get_color(), linewidths=0.6, alpha=0.7))
    ax.autoscale_view()
    return line


def shade(ax: Axes, line: Line2D, low: Floats, high: Floats) -> None:
    ax.fill_between(line.get_xdata(), low, high, color=line.get_color(), alpha=0.16, linewidth=0)


def finish(ax: Axes, title: str, x_label: str, y_label: str, named: Mapping[Any, str]) -> None:
    """`named` has the lines for the legend, with their labels."""
    ax.set_xlabel(x_label, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.6)
    if ax.get_xscale() == "linear" and ax.get_xlim()[1] >= 1e4:
        ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    ax.set(title="", ylabel="")
    lettering = Lettering(ax, title, y_label, named)
    if isinstance(ax.figure, NotebookFigure):
        ax.figure.letterings[ax] = lettering
    lettering.fit(has_room_below=isinstance(ax.figure, NotebookFigure))


def set_heading(figure: Figure, text: str) -> None:
    figure.suptitle("").set(**Label(text).within(68 * figure.get_figwidth(), 12))


def rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=kind, dpi=160)
    return buffer.getvalue()


def save_figure(figure: Figure, stem: Path) -> bytes:
    """Write `stem`.png and `stem`.pdf. Returns the PNG."""
    images = {"png": rendered(figure, "png")}
    figure.set_layout_engine(None)  # the layout stands, and costs more than the drawing
    images["pdf"] = rendered(figure, "pdf")
    for kind, image in images.items():
        with archives.replacing(stem.with_name(f"{stem.name}.{kind}")) as file:
            file.write(image)
    return images["png"]
