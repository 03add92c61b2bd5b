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

_AXIS_LABELS = {"episodes": "episodes K", "dim": "dimension d", "horizon": "horizon H"}


def scaling_figure(fits: Sequence[Any]) -> Figure:
    """From `Scaling`s of one study; a panel for each unit."""
    units = list(dict.fromkeys(fit.unit for fit in fits))
    figure, axes = style.new_figure(len(units), width=7.6, height=4.4)
    for ax, unit in zip(axes, units, strict=True):
        _draw_scaling(ax, [fit for fit in fits if fit.unit == unit])
    return figure


def _draw_scaling(ax: Axes, fits: Sequence[Any]) -> None:
    first, named = fits[0], {}
    for index, fit in enumerate(fits):
        (line,) = ax.plot(
            fit.sizes, fit.regret, marker="o", markersize=4, **style.line_style(index)
        )
        low, high = fit.interval
        interval = "" if math.isnan(low) else f" [{low:.2f}, {high:.2f}]"
        named[line] = f"{fit.label}: {fit.exponent:.2f}{interval}"
    if first.variable == "episodes":
        guides = {"√K": (0.5, min), "K": (1.0, max)}
    else:
        exponents = sorted({fit.poster_exponent for fit in fits if fit.poster_exponent})
        guides = {f"bound: {exponent:g}": (exponent, min) for exponent in exponents}
    ends = first.sizes[[0, -1]]
    for name, (exponent, pick) in guides.items():
        anchor = pick(fit.regret[0] for fit in fits) * (1.6 if pick is max else 0.6)
        heights = anchor * (ends / ends[0]) ** exponent
        ax.plot(ends, heights, linestyle=(0, (1, 2)), **style.GUIDE)
        ax.annotate(name, (ends[1], heights[1]), (4, -3), textcoords="offset points", fontsize=9)
    ax.set(xscale="log", yscale="log" if any(fit.regret.max() > 0 for fit in fits) else "linear")
    if first.variable != "episodes":
        ax.set_xticks(first.sizes, map(str, first.sizes))
        ax.set_xticks([], minor=True)
    y_label = "regret" if first.unit == REWARD else f"regret in {first.unit}"
    title = f"Regret and its exponent: {first.setting}"
    style.finish(ax, title, _AXIS_LABELS[first.variable], y_label, named)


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
    figure, axes = style.new_figure(len(pairs), width=4.0, height=3.3)
    for ax, pair in zip(axes, pairs, strict=True):
        draw_regrets(ax, pair, log=False)
    figure.suptitle(title)
    return figure
