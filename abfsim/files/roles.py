"""Which rows of each episode are its steps, and how it stopped."""

import re
from typing import NamedTuple

import numpy as np

from abfsim_kernels.arrays import Flags

from ..errors import InputError
from .columns import key_of
from .episodes import Episodes
from .naming import EMPTY
from .rows import Rows

_MARKS_PADDING = re.compile("(is)?((?P<is_inverse>valid|filled)|pad|padded|padding)")


class Roles(NamedTuple):
    """An episode's steps come first. One row may then give its final state, and others pad it."""

    is_step: Flags
    is_final: Flags
    is_paid: Flags  # the steps, and a final row whose reward may be that of arriving there


def find_roles(rows: Rows, episodes: Episodes) -> Roles:
    sheet, acts, stops = rows.sheet, rows.acts, rows.stops
    is_blank = ~acts
    if "is_last" in rows.flags and _is_last_gives_the_state(rows, episodes):
        is_blank |= rows.flags["is_last"]
    # A flag may also stand on all rows of its episode, and then marks none of them.
    raised = episodes.count(stops)
    is_repeated = (raised == episodes.count(np.ones_like(stops))) | (raised == episodes.count(acts))
    if (is_repeated | (raised == 0)).all() and not _are_padded_from_the_start(rows, episodes):
        stops = np.zeros_like(stops)
    is_void = _marked_as_padding(rows, episodes)
    is_after = episodes.after(stops | is_blank) | is_void
    is_step = ~(is_after | is_blank)
    is_empty = episodes.by_row(episodes.count(is_step) == 0)
    goes_on = episodes.after(is_blank) & acts & ~episodes.after(stops)
    is_gap = is_blank & (is_empty | episodes.by_row(episodes.any(goes_on)))
    sheet.refuse(episodes.unsorted(is_gap), "action", "names no action")
    if (is_padding := is_after & ~is_blank & ~is_void).any():
        _refuse_later_steps(rows, episodes, is_padding)
    is_final = np.roll(is_step, 1) & ~is_step & ~is_void
    is_paid = is_step | is_final & is_blank
    if (doubtful := is_final & ~is_blank).any() and not _each_has_one(episodes, ~is_step):
        # Padding may be zeros, or a copy of the last step. Only a terminal state is believed.
        texts = sheet.texts("state").where(lambda text: not text.startswith("-"))[episodes.order]
        is_terminal = np.roll(rows.ends, 1) & texts & ~rows.are_acted_in(rows.states, ~is_step)
        is_final &= ~doubtful | is_terminal
    return Roles(is_step, is_final, is_paid)


def _each_has_one(episodes: Episodes, rows: Flags) -> bool:
    """Whether each episode has just one of these rows. A stream may stop before its last one's."""
    counts = episodes.count(rows)
    return bool(((counts == 1) | (counts == 0) & episodes.closes()).all())


def _marked_as_padding(rows: Rows, episodes: Episodes) -> Flags:
    """By a column such as valid, which once it says so keeps to that in its episode."""
    for name, column in rows.sheet.unread_flags.items():
        if (meaning := _MARKS_PADDING.fullmatch(key_of(name))) is not None:
            marks = column[episodes.order] != bool(meaning["is_inverse"])
            is_tail = not (marks[episodes.starts].any() or (episodes.after(marks) & ~marks).any())
            if is_tail and episodes.are_of_one_size():
                del rows.sheet.unread_flags[name]
                return marks
    return np.zeros_like(rows.acts)


def _is_last_gives_the_state(rows: Rows, episodes: Episodes) -> bool:
    """As in RLDS, where that row's action means nothing. Others mark the last step with it."""
    lasts = rows.flags["is_last"] & rows.acts
    if not lasts.any() or lasts[episodes.starts].any():
        return False
    pays = (rows.pays & lasts & ~episodes.after(lasts)).any()
    if rows.have_one_action(lasts):
        if not (pays and rows.pays[episodes.starts].any()):  # a reward may be for arriving
            return True
    elif rows.has_rewards:
        return not pays
    if (rows.reached[lasts] != EMPTY).all():
        return False
    raise InputError(
        f"{rows.sheet.path}: is_last may mark each episode's last step, or a row that only gives "
        "its final state. For the first name the column done, and for the second leave those "
        "rows' action and reward empty"
    )


def _are_padded_from_the_start(rows: Rows, episodes: Episodes) -> bool:
    """Whether the flagged episodes stop at once, and then rest in a state where no other acts."""
    later = episodes.after(rows.stops)
    if not later.any() or not episodes.are_of_one_size() or rows.stops.all():
        return False
    return rows.rest(episodes, later) and not rows.are_acted_in(rows.states[later], later).any()


def _refuse_later_steps(rows: Rows, episodes: Episodes, is_padding: Flags) -> None:
    """Rows after a stop are padding if its flag stays raised, or if they are only filled in."""
    lowered = is_padding & ~rows.stops
    is_raised_again = episodes.after(lowered) & rows.stops
    is_filler = episodes.count(lowered).max() <= 1 or rows.have_one_action(lowered)
    is_step = is_raised_again | lowered & (rows.pays | (not is_filler))
    is_wrong = rows.stops & episodes.by_row(episodes.any(is_step))
    jumps = is_wrong & (rows.reached != EMPTY) & (rows.reached != np.roll(rows.states, -1))
    problem = "is not the state of its episode's next row, and a flag stops the episode here"
    rows.sheet.refuse(episodes.unsorted(jumps & ~episodes.is_last()), "next_state", problem)
    for name, flags in rows.flags.items():
        problem = "stops an episode that has later steps"
        rows.sheet.refuse(episodes.unsorted(flags & is_wrong), name, problem)


def have_ended(rows: Rows, episodes: Episodes, roles: Roles, is_whole: Flags) -> Flags | None:
    """Whether each episode ended and was not cut off, if the log says. `is_whole` marks H steps."""
    sheet, counted = rows.sheet, roles.is_paid
    flags = {name: episodes.any(own & counted) for name, own in rows.flags.items()}
    if "is_last" in flags:
        flags["done"] = flags.pop("is_last") | flags.get("done", False)
    if "discount" in sheet and "terminated" not in flags:  # dm_env's is 0 at an end
        discounts = sheet.numbers("discount", may_be_empty=True)[0][episodes.order]
        # RLDS fills the row of the final state with 0 too, where dm_env has the last step's.
        counted = roles.is_step if (discounts == 0)[roles.is_step].any() else counted
        if ((discounts == 0) & counted).any():
            return episodes.any((discounts == 0) & counted)
    if "terminated" in flags:
        return flags["terminated"]
    # The old Gym API's `done` is raised by a time limit too.
    ended = flags.get("done", ~is_whole) & ~flags.get("truncated", is_whole)
    if episodes.keys is None and "step" not in sheet:  # a buffer just stops when it is full
        return ended & (episodes.any(rows.stops | ~rows.acts) | ~episodes.closes())
    return ended if flags else None
