"""What one seed has learnt, beside the truth: by step and state, or on a map."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, colors, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abfsim_kernels.arrays import Flags, Floats, Ints

from ..models.boards import Board
from ..models.model import Model
from . import style

_MOST_STATES = 24
_MOST_POINTS = 1500
_MOST_CROSSED_STEPS = 60


class Learnt(NamedTuple):
    """What one seed has learnt, in the form that its figure draws."""

    title: str
    visits: Floats  # [H, S, A], as are the next two
    regret: Floats
    reward_estimate: Floats
    actions: Ints  # [H, S]
    actions_title: str


def learnt_figure(learnt: Learnt, model: Model, board: Board | None) -> Figure:
    has_rewards = np.isfinite(learnt.reward_estimate).any()
    figure, axes = style.new_figure(4 + int(has_rewards), 2, 5.6, 3.2)
    visits, gaps = learnt.visits.sum(axis=2), model.gaps()
    is_wrong = np.take_along_axis(gaps, learnt.actions[..., None], axis=2)[..., 0] > 0
    # Of several best actions, show the learner's.
    optimal = np.where(is_wrong, model.optimal_policy().argmax(axis=2), learnt.actions)
    layout = _Map(board, visits) if board else _Chart(model, visits)
    layout.actions(axes[0], learnt.actions_title, learnt.actions, is_wrong)
    layout.actions(axes[1], "Optimal policy", optimal, np.zeros_like(is_wrong))
    layout.amounts(axes[2], "Visits", visits, "Blues")
    layout.amounts(axes[3], "Where the regret came from", learnt.regret.sum(axis=2), "Oranges")
    if has_rewards:
        _draw_rewards(axes[4], learnt, model)
    style.set_heading(figure, learnt.title)
    return figure


def _draw_amounts(ax: Axes, amounts: Floats, colours: str) -> None:
    """On a logarithmic scale of up to six decades. White is nothing."""
    if (top := amounts.max()) <= 0:
        ax.imshow(amounts, cmap="Greys", vmin=0, vmax=1, aspect="auto")
        ax.text(0.5, 0.5, "none", ha="center", transform=ax.transAxes)
        return
    norm = colors.LogNorm(max(amounts[amounts > 0].min() / 3, top * 1e-6), top)
    image = ax.imshow(amounts, cmap=colours, norm=norm, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax)


class _Chart:
    """A column for each step, and a row for each of the most visited states."""

    def __init__(self, model: Model, visits: Floats) -> None:
        self.model = model
        self.states = np.sort(np.argsort(-visits.sum(axis=0), kind="stable")[:_MOST_STATES])
        self.is_visited = visits[:, self.states].T > 0

    def amounts(self, ax: Axes, title: str, amounts: Floats, colours: str) -> None:
        _draw_amounts(ax, amounts[:, self.states].T, colours)
        self._finish(ax, title)

    def actions(self, ax: Axes, title: str, actions: Ints, is_wrong: Flags) -> None:
        count = self.model.actions
        is_few = count <= len(style.COLOURS)
        palette = (
            colors.ListedColormap([*style.COLOURS[:count]]) if is_few else colormaps["viridis"]
        )
        shown = np.ma.array(actions[:, self.states].T, mask=~self.is_visited)
        scale: Any = {"cmap": palette, "vmin": -0.5, "vmax": count - 0.5}
        image = ax.imshow(shown, aspect="auto", interpolation="nearest", **scale)
        bar = ax.figure.colorbar(image, ax=ax, label="action")
        ticks = range(0, count, 1 + count // 12)
        bar.set_ticks(ticks, labels=_short(self.model.action_labels, ticks), parse_math=False)
        rows, steps = np.nonzero(is_wrong[:, self.states].T & self.is_visited)
        marker = "x" if len(actions) <= _MOST_CROSSED_STEPS else "|"
        ax.scatter(steps, rows, s=16, marker=marker, color="white", linewidths=1)
        self._finish(ax, title + (", marked where not optimal" if len(rows) else ""))

    def _finish(self, ax: Axes, title: str) -> None:
        names = _short(self.model.state_labels, self.states)
        ax.set_yticks(range(len(names)), names, parse_math=False)
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        is_cut = len(names) < self.model.states
        style.finish(ax, title, "step", "most visited states" if is_cut else "state", {})
        ax.tick_params("y", labelsize=7 if len(names) > 12 else 9)
        ax.grid(False)


class _Map:
    """Each cell shows the sum over the steps, or the action at its most visited step."""

    def __init__(self, board: Board, visits: Floats) -> None:
        self.arrows, self.cells = board.arrows, np.array([list(row) for row in board.rows])
        self.usual = visits.argmax(axis=0), np.arange(self.cells.size)
        self.is_visited = visits.any(axis=0)
        self.font_size = min(15.0, 130 / len(self.cells), 230 / self.cells.shape[1])

    def amounts(self, ax: Axes, title: str, amounts: Floats, colours: str) -> None:
        _draw_amounts(ax, amounts.sum(axis=0).reshape(self.cells.shape), colours)
        self._finish(ax, title)

    def actions(self, ax: Axes, title: str, actions: Ints, is_wrong: Flags) -> None:
        is_end = np.isin(self.cells, ("H", "G"))
        is_shown = self.is_visited & ~is_end.ravel()
        is_marked = is_wrong[self.usual] & is_shown
        shades = colors.ListedColormap(["white", "#dddddd", "#f7c9a8"])
        kinds = is_end + 2 * is_marked.reshape(is_end.shape)
        ax.imshow(kinds, cmap=shades, vmin=0, vmax=2, aspect="auto")
        for state in np.flatnonzero(is_shown):
            row, column = divmod(state, self.cells.shape[1])
            arrow = self.arrows[actions[self.usual[0][state], state]]
            ax.text(column, row, arrow, ha="center", va="center", fontsize=self.font_size)
        self._finish(ax, title + (", tinted where not optimal" if is_marked.any() else ""))

    def _finish(self, ax: Axes, title: str) -> None:
        for row, column in np.argwhere(self.cells != "F"):
            letter, size = self.cells[row, column], 0.6 * self.font_size
            ax.text(column - 0.42, row - 0.42, letter, va="top", fontsize=size, color="#888888")
        style.finish(ax, title, "", "", {})
        ax.set_xticks(np.arange(self.cells.shape[1]) + 0.5, [])
        ax.set_yticks(np.arange(len(self.cells)) - 0.5, [])
        ax.tick_params(length=0)
        ax.grid(alpha=1, color="#bbbbbb")
        ax.spines[:].set_visible(True)


def _draw_rewards(ax: Axes, learnt: Learnt, model: Model) -> None:
    visits = np.where(np.isfinite(learnt.reward_estimate), learnt.visits, 0).ravel()
    count = min(_MOST_POINTS, int(np.count_nonzero(visits)))
    shown = np.argsort(visits, kind="stable")[visits.size - count :]
    true = np.ravel([model.mean_rewards(step) for step in range(model.horizon)])[shown]
    norm = colors.LogNorm(max(visits[shown].min(), 1) / 2, max(visits.max(), 1))
    points = ax.scatter(true, learnt.reward_estimate.ravel()[shown], 12, visits[shown], norm=norm)
    ax.figure.colorbar(points, ax=ax, label="visits")
    ax.axline((true[0], true[0]), slope=1, **style.GUIDE)
    style.finish(ax, "Rewards of the most visited pairs", "true", "estimated", {})


def _short(labels: Any, places: Any) -> list[str]:
    return [text if len(text := str(labels[place])) <= 16 else f"{text[:15]}…" for place in places]
