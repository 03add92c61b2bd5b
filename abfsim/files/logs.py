"""Reading logged episodes from a table."""

from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from abfsim_kernels.arrays import Floats, Ints

from .. import checks
from ..errors import InputError
from ..offline.log import COLUMNS, Log
from .cells import parse_whole
from .naming import EMPTY, number_names
from .sheet import Sheet

_MOST_LABELS_BY_COUNT = 10**7


def load_log(
    path: checks.AnyPath,
    horizon: int | None = None,
    *,
    states: int | Sequence[Hashable] | None = None,
    actions: int | Sequence[Hashable] | None = None,
) -> Log:
    """Read a .csv file with the columns episode, step, state, action and total_reward.

    Parameters
    ----------
    horizon : int
        By default the length of the longest episode. Shorter ones are taken to have ended.
    states, actions : sequence of labels, or a count n for 0..n-1
        All that exist, in the order of the fit's arrays. By default those in the file, sorted.
    """
    known = {"state": _known("states", states), "action": _known("actions", actions)}
    # A label that is text, such as "01", must not be read as a number.
    fast = [name for name in COLUMNS if isinstance(known.get(name), range | None)]
    sheet = Sheet(Path(path), COLUMNS, fast=fast)
    state_labels, (visited,) = number_names(sheet, "state", known=known["state"])
    action_labels, (taken,) = number_names(sheet, "action", known=known["action"])
    sheet.refuse(visited == EMPTY, "state", "names no state")
    steps, first_step = sheet.steps("step", checks.MOST_STEPS)
    order, starts = _episodes(sheet, steps, first_step)
    ends = np.append(starts[1:], len(steps)) - 1
    totals = _totals(sheet, order, starts, ends)
    lengths, visited, taken = ends + 1 - starts, visited[order], taken[order]
    if (is_blank := taken == EMPTY).any():
        # A last row without an action only says where the episode stopped.
        is_final = np.zeros(len(steps), bool)
        is_final[ends[lengths > 1]] = True
        sheet.refuse(_unsorted(is_blank & ~is_final, order), "action", "names no action")
        lengths, visited, taken = lengths - is_blank[ends], visited[~is_blank], taken[~is_blank]
    horizon = int(lengths.max()) if horizon is None else checks.horizon(horizon)
    if lengths.max() > horizon:
        sheet.refuse(steps >= horizon, "step", f"is beyond the horizon of {horizon} steps")
    return Log(
        visited, taken, lengths, totals, horizon, state_labels, action_labels, first_step=first_step
    )


def _known(name: str, given: int | Sequence[Hashable] | None) -> Sequence[Hashable] | None:
    if given is None or isinstance(given, range):
        return given
    if np.isscalar(given):
        return range(checks.whole_number(name, given, most=_MOST_LABELS_BY_COUNT))
    labels = tuple(np.asarray(given, dtype=object).tolist())
    if len(set(labels)) < len(labels):
        raise InputError(f"{name} lists a label twice")
    return labels


def _unsorted(marks: np.ndarray, order: Ints | slice) -> np.ndarray:
    by_row = np.empty_like(marks)
    by_row[order] = marks
    return by_row


def _episode_keys(sheet: Sheet) -> Ints:
    """Numbers that sort as the episodes' names do."""
    plain = sheet.plain_integers("episode")
    if plain is not None:
        return plain
    texts = sheet.texts("episode")
    sheet.refuse(~texts.where(bool), "episode", "names no episode")
    names: list[object] = [parse_whole(text) if text else 0 for text in texts.distinct]
    names = list(texts.distinct) if None in names else names
    rank = {name: place for place, name in enumerate(sorted(set(names)))}  # type: ignore[type-var]
    return np.array([rank[name] for name in names])[texts.codes]


def _episodes(sheet: Sheet, steps: Ints, first_step: int) -> tuple[Ints | slice, Ints]:
    """The order that sorts the rows by episode and step, and where each episode then starts."""
    keys = _episode_keys(sheet)
    order: Ints | slice = slice(None)
    is_first = np.append(True, keys[1:] != keys[:-1])
    is_sorted = (keys[1:] >= keys[:-1]).all() and (is_first[1:] | (steps[1:] > steps[:-1])).all()
    if not is_sorted:
        span = int(steps.max()) + 1
        is_small = max(-int(keys.min()), int(keys.max())) < 2**62 // span
        order = np.argsort(keys * span + steps) if is_small else np.lexsort((steps, keys))
        keys, steps = keys[order], steps[order]
        is_first = np.append(True, keys[1:] != keys[:-1])
    starts, expected = np.flatnonzero(is_first), np.empty_like(steps)
    np.add(steps[:-1], 1, out=expected[1:])
    expected[starts] = 0
    if (is_wrong := steps != expected).any():
        place = int(np.argmax(is_wrong))
        problem = f"is in an episode that lacks step {expected[place] + first_step}"
        if steps[place] < expected[place]:
            problem = f"is repeated: row {sheet.lines[order][place - 1]} has that episode and step"
        sheet.refuse(_unsorted(np.arange(len(steps)) == place, order), "step", problem)
    return order, starts


def _totals(sheet: Sheet, order: Ints | slice, starts: Ints, ends: Ints) -> Floats:
    """One number for each episode, however often it is written."""
    written = sheet.numbers("total_reward", may_be_empty=True)[0][order]
    totals = written[ends]
    if (written == np.repeat(totals, ends + 1 - starts)).all():
        return totals
    is_last = np.zeros(len(written), bool)
    is_last[ends] = True
    # With zeros on all the earlier rows, totals and per-step rewards read the same.
    earlier = written[~is_last]
    if (earlier == 0).any() and not (np.abs(earlier) > 0).any():
        written = np.where(is_last, written, np.nan)
    if np.isnan(totals).any():
        totals = np.where(np.isnan(totals), np.fmax.reduceat(written, starts), totals)
    by_row = np.repeat(totals, ends + 1 - starts)
    is_missing = is_last & np.isnan(by_row)
    sheet.refuse(_unsorted(is_missing, order), "total_reward", "leaves its episode without a total")
    differs = (written != by_row) & ~np.isnan(written)
    sheet.refuse(
        _unsorted(differs, order),
        "total_reward",
        "differs from another total of its episode. Put the total on the last row, or "
        "the same one on every row; add up per-step rewards first",
    )
    return totals
