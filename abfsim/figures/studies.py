"""Figures of scaling studies and of the poster's claims."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abfsim_kernels.arrays import Floats

from ..units import REWARD
from . import style
from .curves import Curves, draw_regrets

# Of Ω(d√(H³K)), by Zhou, Gu and Szepesvári (2021).
LOWER_EXPONENTS = {"episodes": 0.5, "dim": 1.0, "horizon": 1.5}
AXIS_LABELS = {"episodes": "episodes K", "dim": "dimension d", "horizon": "horizon H"}
_MARKERS = "os^Dv"
_BARS: dict[str, Any] = {"elinewidth": 0.9, "capsize": 1.5, "capthick": 0.9}
_NOTE: dict[str, Any] = {"fontsize": 7, "va": "center"}
_DOTTED = (0, (1, 2))


def scaling_figure(fits: Sequence[Any]) -> Figure:
    """Draw the `Scaling`s of one study: each unit's regret, and below it the local slopes."""
    units = list(dict.fromkeys(fit.unit for fit in fits))
    figure = style.NotebookFigure((6.8 * len(units), 6.0))
    axes = figure.subplots(2, len(units), sharex="col", squeeze=False, height_ratios=(3, 1.1))
    for (above, below), unit in zip(axes.T, units, strict=True):
        styled = {index: fit for index, fit in enumerate(fits) if fit.unit == unit}
        named, first = draw_scaling(above, styled), next(iter(styled.values()))
        held = ", plans held" * any(fit.holds_plans for fit in styled.values())
        y_label = "regret" if unit == REWARD else f"regret in {unit}"
        style.finish(above, f"Exponents: {first.setting}{held}", "", y_label, {})
        _draw_local_slopes(below, styled)
        style.finish(below, "", AXIS_LABELS[first.variable], "local slope", named)
    return figure


def draw_scaling(ax: Axes, styled: Mapping[int, Any]) -> dict[Any, str]:
    """Draw `Scaling`s, each in the style of its key. Returns the lines for the legend."""
    fits, named = list(styled.values()), {}
    for index, fit in styled.items():
        (line,) = ax.plot(fit.sizes, fit.regret, **_points(index))
        middle, reach = fit.regret_interval.mean(axis=0), np.ptp(fit.regret_interval, axis=0) / 2
        ax.errorbar(fit.sizes, middle, reach, fmt="none", color=line.get_color(), **_BARS)
        low, high = fit.interval
        interval = "" if math.isnan(low) else f" [{low:.2f}, {high:.2f}]"
        found = "no exponent" if math.isnan(fit.exponent) else f"{fit.exponent:.2f}{interval}"
        named[line] = f"{fit.label}: {found}"
    if (marked := np.hstack([np.array([f.sizes, f.regret])[:, f.near_uniform] for f in fits])).size:
        (line,) = ax.plot(*marked, "x", color="#000000", markersize=6)
        named[line] = "near the uniform policy, and not fitted"
    first = fits[0]
    if first.lower_bound is not None and np.isfinite(first.lower_bound).any():
        (line,) = ax.plot(first.sizes, first.lower_bound, color="#000000", linewidth=1)
        named[line] = "proven lower bound"
    for name, exponent in _guides(fits).items():
        _draw_guide(ax, fits, name, exponent, exponent > LOWER_EXPONENTS[first.variable])
    is_positive = max(fit.regret.max() for fit in fits) > 0 <= min(fit.regret.min() for fit in fits)
    ax.set(xscale="log", yscale="log" if is_positive else "linear")
    ax.margins(y=0.08)
    if first.variable != "episodes":
        ax.set_xticks(first.sizes, map(str, first.sizes))
        ax.set_xticks([], minor=True)
    if first.fitted_from > first.sizes[0]:
        shaded = ax.axvspan(first.fitted_from, first.sizes[-1], color="#000000", alpha=0.04, lw=0)
        ax.annotate("fitted here", (0.5, 0.02), xycoords=shaded, ha="center", fontsize=8)
    return named


def _points(index: int) -> dict[str, Any]:
    """Open markers of different shapes, so that curves which coincide can both be seen."""
    marker = {"marker": _MARKERS[index % len(_MARKERS)], "markersize": 4, "fillstyle": "none"}
    return style.line_style(index) | marker | {"linewidth": 1.2, "markeredgewidth": 0.8}


def _guides(fits: Sequence[Any]) -> dict[str, float]:
    if fits[0].variable == "episodes":
        return {"slope ½": 0.5, "slope 1": 1.0}
    exponents = sorted({fit.poster_exponent for fit in fits if fit.poster_exponent})
    least = LOWER_EXPONENTS[fits[0].variable]
    upper = {f"poster's\nslope {own:g}": own for own in exponents}
    return upper | {f"lower bound's\nslope {least:g}": least}


def _draw_guide(ax: Axes, fits: Sequence[Any], name: str, exponent: float, is_above: bool) -> None:
    """Draw a power law beside the curves. Only its slope means something, and not its level."""
    first = fits[0]
    start = first.sizes[0] if is_above and first.variable == "episodes" else first.fitted_from
    heights = [np.interp(start, fit.sizes, fit.regret) for fit in fits]
    ends = np.array([start, first.sizes[-1]])
    # A gap that the eye can see takes a larger factor where the axis spans many decades.
    apart = max(1.6, (first.sizes[-1] / first.sizes[0]) ** 0.04)
    line = (max(heights) * apart if is_above else min(heights) / apart) * (ends / start) ** exponent
    ax.plot(ends, line, linestyle=_DOTTED, **style.GUIDE)
    ax.annotate(name, (ends[1], line[1]), (4, 0), textcoords="offset points", **_NOTE)


def _draw_local_slopes(ax: Axes, styled: Mapping[int, Any]) -> None:
    for index, fit in styled.items():
        ax.plot(fit.sizes, fit.local_slopes, **_points(index))
    for exponent in _guides(list(styled.values())).values():
        ax.axhline(exponent, linestyle=_DOTTED, **style.GUIDE)
    ax.margins(y=0.15)


def optimism_figure(sizes: Sequence[int], shares: Mapping[str, Floats]) -> Figure:
    figure, ax = style.figure_of(None)
    members = np.linspace(1, max(sizes), 200)
    named = {
        ax.plot(sizes, share, marker="o", **style.line_style(index))[0]: label
        for index, (label, share) in enumerate(shares.items())
    }
    named[ax.plot(members, 1 - 0.8413**members, **style.GUIDE)[0]] = "exact, 1 − 0.8413ᵐ"
    (bound,) = ax.plot(members, 1 - (8 / 9) ** members, linestyle="--", **style.GUIDE)
    named[bound] = "the poster's bound, 1 − (8/9)ᵐ"
    ax.set_ylim(0, 1.03)
    style.finish(ax, "Optimism of the best of m members", "members m", "share of episodes", named)
    return figure


def comparison_figure(title: str, pairs: Sequence[tuple[Curves, Curves]]) -> Figure:
    figure, axes = style.new_figure(len(pairs), width=4.0, height=3.6)
    for ax, pair in zip(axes, pairs, strict=True):
        draw_regrets(ax, pair, log=False)
    style.set_heading(figure, title)
    return figure
