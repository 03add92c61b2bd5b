"""Refusing a log in which a column of flags with an unknown name may mark where episodes stop."""

import re

import numpy as np

from abfsim_kernels.arrays import Flags

from ..errors import InputError
from .columns import key_of
from .episodes import Episodes
from .naming import EMPTY
from .roles import Roles
from .rows import ENOUGH, Rows

# These say how an episode went, and not why it stopped.
_VERDICTS = re.compile("succe|fail|solved|win|won|goal")


def refuse_unread_stops(rows: Rows, episodes: Episodes, roles: Roles, is_whole: Flags) -> None:
    """Extra columns are common, so only one that stands just where such a flag would is refused."""
    says_why = rows.flags.keys() & {"terminated", "truncated"}
    for name, column in rows.sheet.unread_flags.items():
        if _VERDICTS.search(key_of(name)):
            continue
        for flags in (column[episodes.order], ~column[episodes.order]):
            if _hides_starts(rows, episodes, flags & roles.is_step):
                doubt = "seems to divide episodes that nothing else does"
            elif _hides_padding(rows, episodes, flags, roles, "mask" in key_of(name)):
                doubt = "may mark the padding after each episode"
            elif not says_why and _may_mark_cuts(rows, episodes, flags, roles, is_whole):
                doubt = "marks the last steps of episodes that may have ended, or been cut off"
            else:
                continue
            raise InputError(
                f"{rows.sheet.path}: the column {name} {doubt}. Replace it by a column terminated "
                "that marks each end and one truncated that marks each cut, or remove it"
            )


def _hides_starts(rows: Rows, episodes: Episodes, flags: Flags) -> bool:
    """Whether the rows after it, unlike most others, are all in states where episodes start."""
    is_inner = ~episodes.is_last() & ~rows.stops
    if episodes.keys is not None or "step" in rows.sheet or not (flags & is_inner).any():
        return False
    precedes_start = np.roll(np.isin(rows.states, rows.states[episodes.starts]), -1)
    marked = flags & is_inner
    chance = precedes_start[is_inner].mean() ** marked.sum()
    return bool(
        precedes_start[marked].all() and chance < np.exp(-ENOUGH) and _is_no_reset(rows, marked)
    )


def _is_no_reset(rows: Rows, marked: Flags) -> bool:
    """A flag such as "fell" also precedes a start, but each of its pairs always has it."""
    is_shared = np.isin(rows.pairs[marked], rows.pairs[~marked]).any()
    return bool(is_shared or not rows.stops.any())


def _hides_padding(
    rows: Rows, episodes: Episodes, flags: Flags, roles: Roles, is_a_mask: bool
) -> bool:
    """Whether it stays raised to the end of episodes of one length, on rows that look filled in."""
    later = episodes.after(flags)
    if not roles.is_step.all() or not episodes.are_of_one_size() or (later & ~flags).any():
        return False
    varies = len(np.unique(episodes.count(flags))) > 1
    rests = rows.rest(episodes, later)
    is_filled = rows.have_one_action(later) and not rows.have_one_action(~later)
    return bool(
        varies and episodes.any(later).sum() >= ENOUGH and (is_a_mask or (rests and is_filled))
    )


def _may_mark_cuts(
    rows: Rows, episodes: Episodes, flags: Flags, roles: Roles, is_whole: Flags
) -> bool:
    """Whether it picks out some of the episodes that would all count as ended, for being short."""
    is_inner = roles.is_step & np.roll(roles.is_step, -1) & ~episodes.is_last()
    marked = episodes.any(flags)
    marks_ends = is_inner.any() and not (flags & is_inner).any()
    if not marks_ends or marked.all() or not (marked & ~is_whole).any():
        return False
    # No doubt is left if none of those stopped where another episode goes on.
    lasts = (episodes.starts + episodes.count(roles.is_step) - 1)[~is_whole]
    has_row = np.roll(roles.is_final, -1)[lasts]
    finals = np.where(has_row, np.roll(rows.states, -1)[lasts], rows.reached[lasts])
    pairs = rows.pairs
    goes_on = rows.are_acted_in(finals, ~roles.is_step), np.isin(pairs[lasts], pairs[is_inner])
    return bool(np.where(finals != EMPTY, *goes_on).any())
