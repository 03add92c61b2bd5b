"""Which rows of a log make up each episode, and how it stopped."""

from typing import NamedTuple

import numpy as np

from abfsim_kernels.arrays import Flags, Floats, Ints

from .. import checks
from ..errors import InputError
from .cells import parse_whole
from .sheet import Sheet

STOPS = ("terminated", "truncated", "done")
"""An episode has ended, was cut off, or either."""


class Episodes(NamedTuple):
    """The order that sorts the rows by episode and step, and each episode's first and last."""

    order: Ints | slice
    starts: Ints
    ends: Ints

    def by_row(self, values: Floats | Ints) -> Floats:
        return np.repeat(values, self.ends + 1 - self.starts)

    def is_last(self) -> Flags:
        marks = np.zeros(self.ends[-1] + 1, bool)
        marks[self.ends] = True
        return marks

    def steps(self) -> Floats:
        return np.arange(self.ends[-1] + 1) - self.by_row(self.starts)

    def unsorted(self, marks: Flags) -> Flags:
        in_file = np.empty_like(marks)
        in_file[self.order] = marks
        return in_file


def find_episodes(sheet: Sheet) -> tuple[Episodes, int]:
    """The episodes, and the number that the file gives a first step."""
    if "step" not in sheet:
        return _in_file_order(sheet), 0
    steps, first_step = sheet.steps("step", checks.MOST_STEPS)
    keys = _episode_keys(sheet) if "episode" in sheet else np.cumsum(steps == 0)
    order: Ints | slice = slice(None)
    is_in_order = (keys[1:] > keys[:-1]) | (keys[1:] == keys[:-1]) & (steps[1:] > steps[:-1])
    if "episode" in sheet and not is_in_order.all():
        span = int(steps.max()) + 1
        is_small = max(-int(keys.min()), int(keys.max())) < 2**62 // span
        order = np.argsort(keys * span + steps) if is_small else np.lexsort((steps, keys))
        keys, steps = keys[order], steps[order]
    episodes, expected = _runs_of(keys, order), np.empty_like(steps)
    np.add(steps[:-1], 1, out=expected[1:])
    expected[episodes.starts] = 0
    if (is_wrong := steps != expected).any():
        place = int(np.argmax(is_wrong))
        problem = f"is in an episode that lacks step {expected[place] + first_step}"
        if "episode" not in sheet:
            problem = "is out of order. Rows in any order need the column episode"
        elif steps[place] < expected[place]:
            problem = f"is repeated: row {sheet.lines[order][place - 1]} has that episode and step"
        sheet.refuse(episodes.unsorted(np.arange(len(steps)) == place), "step", problem)
    return episodes, first_step


def _runs_of(keys: Ints, order: Ints | slice = slice(None)) -> Episodes:
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    return Episodes(order, starts, np.append(starts[1:], len(keys)) - 1)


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


def _in_file_order(sheet: Sheet) -> Episodes:
    """Without steps, each episode's rows follow one another, and a name or flags set it apart."""
    if "episode" in sheet:
        keys = _episode_keys(sheet)
        order = np.argsort(keys, kind="stable")
        episodes = _runs_of(keys[order], order)
        if "next_state" not in sheet:  # which would show whether the order is right
            is_apart = np.append(False, (np.diff(order) != 1) & ~episodes.is_last()[:-1])
            problem = "has rows elsewhere too. Add the column step, or keep its rows together"
            sheet.refuse(episodes.unsorted(is_apart), "episode", problem)
        return episodes
    if "episode_start" in sheet:
        return _runs_of(np.cumsum(sheet.flags("episode_start")))
    if not any(name in sheet for name in STOPS):
        raise InputError(
            f"{sheet.path}: the header lacks the column episode, or step, or flags such as "
            f"terminated and truncated. It has {', '.join(sheet.header)[:200]}"
        )
    has_action = sheet.texts("action").where(bool)
    stops = np.any([sheet.flags(name) for name in STOPS if name in sheet], axis=0) | ~has_action
    return _runs_of(np.cumsum(np.append(True, stops[:-1] & has_action[1:])))


def have_ended(
    sheet: Sheet, episodes: Episodes, has_action: Flags, is_whole: Flags
) -> Flags | None:
    """Whether each episode ended and was not cut off, if flags say so. `is_whole` marks H steps."""
    flags = {name: _stops(sheet, episodes, has_action, name) for name in STOPS if name in sheet}
    if "discount" in sheet:  # dm_env's is 0 at an end
        discounts = sheet.numbers("discount", may_be_empty=True)[0][episodes.order]
        if (discounts == 0).any() and "terminated" not in flags:
            return np.logical_or.reduceat(discounts == 0, episodes.starts)
    if "terminated" in flags or not flags:
        return flags.get("terminated")
    if "truncated" not in flags:  # the old Gym API's flag is raised by a time limit too
        return flags["done"] & ~is_whole
    return flags.get("done", ~is_whole) & ~flags["truncated"]


def _stops(sheet: Sheet, episodes: Episodes, has_action: Flags, name: str) -> Flags:
    """A flag may stand on an episode's last step, on a row after that, or on all its rows."""
    flags = sheet.flags(name)[episodes.order]
    is_taken_back = flags & ~episodes.is_last() & np.append(~flags[1:] & has_action[1:], False)
    sheet.refuse(episodes.unsorted(is_taken_back), name, "stops an episode that has later steps")
    return np.logical_or.reduceat(flags, episodes.starts)
