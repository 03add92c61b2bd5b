"""Finding the rows that seem to begin an episode, and only repeat where the one before it stopped.

A vector environment spends a step on each reset, Minari gives each episode a row for its last
state, and padding may keep a flag raised. Real first steps can look the same, row by row. So the
log is read both ways. Rows are dropped if that reading is sure, and refused if it is only likelier.
"""

import numpy as np

from abfsim_kernels.arrays import Ints

from ..errors import InputError
from .columns import key_of
from .episodes import Episodes
from .likelihood import RARE, SURE
from .naming import EMPTY
from .readings import odds_of_padding, odds_of_resets
from .rows import ENOUGH, Rows

_REMEDY = "If such rows are no steps, remove them or leave their action empty"


def without_resets(rows: Rows, episodes: Episodes) -> Episodes:
    """The episodes, with each such row moved to the end of the episode that it belongs to."""
    if not (rows.stops & rows.acts).any() or "is_last" in rows.flags:
        return episodes
    episodes = _without_padding(rows, episodes)
    firsts = episodes.firsts_after(rows.stops)
    if _may_be_resets(rows, episodes, firsts):
        odds = odds_of_resets(rows, episodes, firsts)
        if odds > SURE:
            return episodes.joined(firsts)
        marks = [own for name, own in rows.sheet.unread_flags.items() if key_of(name) == "valid"]
        if odds > _trust(rows, episodes, firsts) and not any(map(np.all, marks)):
            raise InputError(
                f"{_place(rows, episodes, firsts[0])}: this row may be an episode's first step, or "
                f"a vector environment's reset. {_REMEDY}. If every row is a step, add a column "
                "valid that is true throughout"
            )
    _refuse_starts_at_ends(rows, episodes)
    return episodes


def _may_be_resets(rows: Rows, episodes: Episodes, firsts: Ints) -> bool:
    """Whether nothing rules that out. With resets, a stream's first episode is a row shorter."""
    if not len(firsts) or (rows.pays | rows.stops)[firsts].any() or not rows.acts[firsts - 1].all():
        return False
    reached = rows.reached[firsts - 1]
    is_elsewhere = (reached != rows.states[firsts]) & (reached != EMPTY)
    is_whole, sizes = rows.stops[episodes.ends], episodes.ends - episodes.starts
    have_one_length = (is_whole & ~episodes.opens).any() and not np.ptp(sizes[is_whole])
    return not (is_elsewhere.any() or have_one_length or episodes.after(rows.stops).any())


def _trust(rows: Rows, episodes: Episodes, firsts: Ints) -> float:
    """The odds against resets, by the signs that are far more common in logs without any."""
    is_numbered = episodes.keys is not None or "step" in rows.sheet
    begin_alike = np.isin(rows.states[firsts], rows.states[episodes.starts[episodes.opens]]).all()
    return RARE * (is_numbered + int(begin_alike))


def _without_padding(rows: Rows, episodes: Episodes) -> Episodes:
    """Where only flags divide the rows, a flag that stays raised makes each row an episode.

    The longer episodes then all begin at multiples of the length to which they were padded.
    """
    starts, sizes = episodes.starts, episodes.ends + 1 - episodes.starts
    if episodes.keys is not None or not (np.ptp(sizes) and rows.stops[episodes.ends].all()):
        return episodes
    period = np.gcd.reduce(np.append(starts[sizes > 1], episodes.rows))
    lengths = np.arange(sizes.max(), period + 1)
    # Episodes that all have one length would need no padding.
    possible = [own for own in lengths[period % lengths == 0] if np.ptp(sizes[starts % own == 0])]
    weighed = [(odds_of_padding(rows, episodes, own), own) for own in possible]
    odds, length = max(weighed, default=(0.0, 1))
    fillers = starts[starts % length != 0]
    if 0 < odds <= SURE:
        raise InputError(
            f"{_place(rows, episodes, fillers[0])}: this row may be an episode of one step, or pad "
            f"the one before it to {length} rows. Add a column episode"
        )
    return episodes.joined(fillers) if odds > 0 else episodes


def _place(rows: Rows, episodes: Episodes, row: int) -> str:
    return rows.sheet.place(np.arange(episodes.rows)[episodes.order][row], "state")


def _refuse_starts_at_ends(rows: Rows, episodes: Episodes) -> None:
    """The same clue, where the log does not say which episode came before each."""
    starts = episodes.starts[episodes.starts < episodes.ends]
    if "next_state" not in rows.sheet or not len(starts):
        return
    is_at_end = np.isin(rows.states[starts], rows.reached[rows.ends])
    suspects, others = starts[is_at_end], starts[~is_at_end]
    is_clear = (
        len(suspects) >= ENOUGH
        and not rows.pays[suspects].any()
        and np.isin(rows.states[others], rows.states[suspects + 1]).any()
        and not rows.are_acted_in(rows.states[suspects], episodes.starts).any()
    )
    if not is_clear:  # episodes may be cut off anywhere, but these may be the only unpaid rows
        suspects = np.flatnonzero(~rows.pays)
        is_clear = (
            ENOUGH <= len(suspects) < len(episodes.starts)
            and np.isin(suspects, episodes.starts).all()
            and np.isin(rows.states[suspects], rows.reached[rows.stops]).all()
            and len(set(rows.states[suspects])) >= ENOUGH
        )
    if is_clear:
        problem = (
            "begins an episode where others terminated or were cut off, as a vector environment's "
            f"reset step does. {_REMEDY}, or add a column env_id that names each row's environment"
        )
        is_suspect = np.isin(np.arange(len(rows.acts)), suspects)
        rows.sheet.refuse(episodes.unsorted(is_suspect), "state", problem)
