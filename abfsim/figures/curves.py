"""Figures of curves over the episodes."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abfsim_kernels.arrays import Flags, Floats, Ints

from .. import checks
from ..errors import InputError
from ..intervals import by_run
from ..units import REWARD
from . import style


class Curves(Protocol):
    """What a figure needs of a `Result`, or of a `Pool`, whose arrays have one more axis."""

    label: str
    environment: str
    unit: str
    finished: bool
    seeds: tuple[int, ...]
    episodes: Ints

    @property
    def regret(self) -> Floats: ...
    @property
    def dynamic_regret(self) -> Floats: ...
    @property
    def rewards_change(self) -> bool: ...
    @property
    def regret_error(self) -> Floats: ...
    @property
    def stalled(self) -> Flags: ...
    @property
    def is_estimate(self) -> bool: ...


Item = TypeVar("Item", bound=Curves)
Entry = TypeVar("Entry")
Styles = Mapping[str, int]  # for each label, the index of its colour and dashes

_SKEWED = 0.5  # a mean that exceeds the median by this share of it is owed to a few runs
_ROUNDING = 1e-6
_DIAGNOSTIC_PANELS = {
    "Share of episodes that are optimistic": {
        "optimistic_members": "a single member",
        "optimistic_chosen": "the member played",
    },
    "Regret and its two terms": {
        "regret": "regret",
        "dynamic_regret": "dynamic regret",
        "optimism_term": "(i) Σ V* − V̂",
        "estimation_term": "(ii) Σ V̂ − Vπ",
    },
    "Concentration: the analysis needs ≤ 1": {
        "reward_ratio": "‖θ − θ̂‖ / βr",
        "transition_ratio": "‖(ψ − ψ̂)V̂‖ / βp",
        "clip_ratio": "|φᵀ(θ̂ + ζ)| / clip",
    },
    "Share of episodes that meet the clip": {"clip_hits": "clip hits"},
    "Loss of the greedy policy": {"greedy_loss": "loss"},
    "Epochs": {"epochs": "epochs"},
    "Entropy of Hedge (nats)": {"hedge_entropy": "entropy"},
    "Share of known states": {"known_share": "known"},
    "Preferences asked for": {"queries": "queries"},
}


def by_axis(results: Iterable[Item]) -> list[list[Item]]:
    """The results that may share an axis: those of one environment, in one unit."""
    groups: dict[tuple[str, str], list[Item]] = {}
    for result in results:
        groups.setdefault((result.environment, result.unit), []).append(result)
    return list(groups.values())


def in_panels(items: Sequence[Entry], index_of: Callable[[Entry], int]) -> list[list[Entry]]:
    """Evenly, with no more in a panel than there are colours. Neighbouring styles stay together."""
    count = math.ceil(len(items) / len(style.COLOURS))
    ordered = sorted(items, key=index_of) if count > 1 else list(items)
    return [ordered[n * len(items) // count : (n + 1) * len(items) // count] for n in range(count)]


def by_panel(results: Iterable[Item], styles: Styles) -> list[list[Item]]:
    groups = by_axis(results)
    return [part for own in groups for part in in_panels(own, lambda item: styles[item.label])]


def regret_label(results: Sequence[Curves], what: str = "cumulative regret") -> str:
    estimated = "estimated " if any(result.is_estimate for result in results) else ""
    if "dynamic" not in what and any(result.rewards_change for result in results):
        what = f"{what.removeprefix('cumulative ')} against the best fixed policy"
    return f"{estimated}{what}" + ("" if results[0].unit == REWARD else f" in {results[0].unit}")


def _is_misrepresented(result: Curves) -> bool:
    """Whether its mean is unlike its runs: only some of them have stalled, or a few lose most."""
    finals, stalled = by_run(result.regret)[:, -1:], np.ma.compressed(result.stalled)
    is_split = stalled.any() and not stalled.all()
    if not finals.size:
        return False
    return bool(is_split or finals.mean() - np.median(finals) > _SKEWED * abs(np.median(finals)))


def _stall_count(result: Curves) -> str:
    stalled = np.ma.compressed(result.stalled)
    return f" ({stalled.sum()} of {stalled.size} stalled)" if 0 < stalled.mean() < 1 else ""


def regret_figure(
    results: Sequence[Curves], styles: Styles, ax: Axes | None, log: bool, band: str | None
) -> Figure:
    band = checks.band(band)
    if ax is not None:
        if len(units := {result.unit for result in results}) > 1:
            raise InputError(f"regrets in {' and in '.join(sorted(units))} cannot share an axis")
        draw_regrets(ax, results, log, styles, band)
        return ax.figure  # type: ignore[return-value]
    groups = by_panel(results, styles)
    figure, axes = style.new_figure(len(groups), columns=2)
    for panel, group in zip(axes, groups, strict=True):
        draw_regrets(panel, group, log, styles, band)
    return figure


def draw_regrets(
    ax: Axes,
    results: Sequence[Curves],
    log: bool,
    styles: Styles | None = None,
    band: str | None = None,
    is_dynamic: bool = False,
) -> None:
    has_quantiles = band == "quantiles" if band else any(map(_is_misrepresented, results))
    indices = [styles[result.label] for result in results] if styles else []
    taken = {(line.get_color(), line.get_linestyle()) for line in ax.lines}
    if len(set(map(style.look_of, indices)) - taken) < len(results):
        indices = [len(ax.lines) + place for place in range(len(results))]
    environments = dict.fromkeys(result.environment for result in results)
    named = {
        drawn: label for drawn in ax.lines if not (label := str(drawn.get_label())).startswith("_")
    }
    for index, result in zip(indices, results, strict=True):
        regret = result.dynamic_regret if is_dynamic else result.regret
        if has_quantiles and regret.size:
            line = style.draw_quantiles(ax, result.episodes, by_run(regret), index)
        else:
            line = style.draw_band(ax, result.episodes, regret, index)
        where = f" on {result.environment}" if len(environments) > 1 else ""
        state = _stall_count(result) if result.finished else " (unfinished)"
        named[line] = result.label + where + state
        line.set_label(named[line])
        # With more than one run, the band holds the error of sampling.
        if result.is_estimate and result.regret.size == len(result.episodes):
            curve, margin = regret.ravel(), 1.96 * result.regret_error.ravel()
            style.shade(ax, line, curve - margin, curve + margin)
    if log:
        _make_logarithmic(ax, [result.regret for result in results if result.regret.size])
    title = next(iter(environments)) if len(environments) == 1 else ""
    shown = " (median, 50%, 90% and worst runs)" * has_quantiles
    label = regret_label(results, "dynamic regret") if is_dynamic else regret_label(results)
    style.finish(ax, title, "episodes", label + shown, named)


def _make_logarithmic(ax: Axes, regrets: list[Floats]) -> None:
    """Where a regret is negative, the axis is linear near 0 and logarithmic on both sides."""
    size = max((np.abs(regret).max() for regret in regrets), default=0)
    if size == 0:
        return
    ax.set_xscale("log")
    if min(regret.min() for regret in regrets) < -_ROUNDING * size:
        ax.set_yscale("symlog", linthresh=10 ** math.floor(math.log10(size) - 3))
        ax.autoscale_view()
    else:
        ax.set_yscale("log")
        ax.set_ylim(bottom=max(min(regret[..., 0].mean() for regret in regrets) / 2, size / 1e7))


def _has_two_regrets(result: Curves) -> bool:
    return not np.ma.allclose(result.regret, result.dynamic_regret, rtol=_ROUNDING)


def linear_and_log_figure(
    results: Sequence[Curves], styles: Styles, band: str | None = None
) -> Figure:
    """One row for each panel of results: the same curves on linear and on logarithmic axes.

    Where dynamic regret differs from them, it takes the second panel.
    """
    groups = by_panel(results, styles)
    figure, axes = style.new_figure(2 * len(groups), 2, width=5.4, height=4.4)
    for row, group in enumerate(groups):
        draw_regrets(axes[2 * row], group, log=False, styles=styles, band=band)
        is_dynamic = any(map(_has_two_regrets, group))
        draw_regrets(axes[2 * row + 1], group, not is_dynamic, styles, band, is_dynamic)
        axes[2 * row].get_legend().remove()
    return figure


def diagnostics_figure(result: Curves, diagnostics: Mapping[str, Floats]) -> Figure:
    curves = {
        "dynamic_regret" if result.rewards_change else "regret": result.dynamic_regret,
        **diagnostics,
    }
    panels = {
        title: shown
        for title, names in _DIAGNOSTIC_PANELS.items()
        if (shown := {name: label for name, label in names.items() if name in curves})
    }
    figure, axes = style.new_figure(len(panels), 2 if len(panels) == 4 else 3, 4.2, 3.4)
    for ax, (title, shown) in zip(axes, panels.items(), strict=True):
        named = {
            style.draw_band(ax, result.episodes, curves[name], index): label
            for index, (name, label) in enumerate(shown.items())
        }
        ax.set_xscale("log")
        if title.startswith("Share"):
            ax.set_ylim(-0.03, 1.03)
        if title.startswith("Concentration"):
            ax.axhline(1, **style.GUIDE)
        needs_legend = len(shown) > 1 or title.startswith("Concentration")
        style.finish(ax, title, "episodes", "", named if needs_legend else {})
    style.set_heading(figure, f"{result.label} on {result.environment}")
    return figure


def returns_figure(title: str, curves: Mapping[str, Floats], ax: Axes | None) -> Figure:
    figure, ax = style.figure_of(ax)
    episodes = next(iter(curves.values())).shape[1]
    starts = np.arange(0, episodes, window := math.ceil(episodes / 40))
    sizes = np.diff(starts, append=episodes)
    named = {
        style.draw_band(
            ax, starts + sizes, np.add.reduceat(returns, starts, axis=1) / sizes, i
        ): label
        for i, (label, returns) in enumerate(curves.items())
    }
    style.finish(ax, title, "episodes", f"return (mean of {window} episodes)", named)
    return figure


def series_style(by_position: Mapping[Any, Curves], styles: Styles) -> int:
    """A line over a learner's parameter has the style of its first setting."""
    return min(styles[result.label] for result in by_position.values())


def sweep_figure(
    title: str, key: str, series: Mapping[str, Mapping[Any, Curves]], styles: Styles
) -> Figure:
    """The final regret of pools against one coordinate of a grid."""
    figure, ax = style.figure_of(None)
    named, positions = {}, []
    for label, by_position in series.items():
        x = sorted(by_position)
        results = [by_position[position] for position in x]
        instances, seeds = np.min([result.regret.shape[:2] for result in results], axis=0)
        finals = np.ma.dstack([result.regret[:instances, :seeds, -1] for result in results])
        index = series_style(by_position, styles)
        named[style.draw_band(ax, x, finals, index, marker="o", markersize=4)] = label
        positions += x
    positions = sorted(set(positions))
    if min(positions) > 0 and max(positions) > 30 * min(positions):
        ax.set_xscale("log")
    elif positions[0] == 0 and positions[-1] > 30 * positions[1]:
        ax.set_xscale("symlog", linthresh=positions[1])
    elif len(positions) <= 8:
        ax.set_xticks(positions, [f"{position:g}" for position in positions])
    every = [result for results in series.values() for result in results.values()]
    if min(result.regret[..., -1].min() for result in every) >= 0:
        ax.set_ylim(bottom=0)
    style.finish(ax, title, key.removeprefix("env "), regret_label(every, "final regret"), named)
    return figure
