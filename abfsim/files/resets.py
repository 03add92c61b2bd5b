"""Finding the rows that seem to begin an episode, and only repeat where the one before it stopped.

A vector environment spends a step on each reset, and Minari pads each episode with a row for its
last state. Such a row pays nothing and has no flag, but the same holds for many real first steps.
What tells them apart is that the first episode of a stream has no such row.
"""

from typing import NoReturn

import numpy as np
import pandas

from abfsim_kernels.arrays import Flags, Ints

from ..errors import InputError
from .columns import key_of
from .episodes import Episodes
from .naming import EMPTY
from .rows import ENOUGH, Rows
from .streams import depends

_REMEDY = "If such rows are no steps, remove them or leave their action empty"
# A short log shows no habit, so its coincidences are weighed, by −ln of their chance. Where it
# names its episodes, it is believed unless under one clean log in twenty would have them.
_DOUBTFUL, _SURE = np.log(20), 2 * ENOUGH


def without_resets(rows: Rows, episodes: Episodes) -> Episodes:
    """The episodes, with each such row moved to the end of the episode that it belongs to."""
    if not (rows.stops & rows.acts).any() or "is_last" in rows.flags:
        return episodes
    episodes = _without_padding(rows, episodes)
    firsts = episodes.firsts_after(rows.stops)
    if _may_be_resets(rows, episodes, firsts):
        seem_so = _are_resets(rows, episodes, firsts)
        if seem_so and (len(firsts) >= ENOUGH or _coincidences(rows, episodes, firsts) > _SURE):
            return episodes.joined(firsts)
        marks = [own for name, own in rows.sheet.unread_flags.items() if key_of(name) == "valid"]
        if not any(map(np.all, marks)) and (seem_so or _are_in_doubt(rows, episodes, firsts)):
            raise InputError(
                f"{_place(rows, episodes, firsts[0])}: this row may be an episode's first step, or "
                f"a vector environment's reset. {_REMEDY}. If every row is a step, add a column "
                "valid that is true throughout"
            )
    _refuse_starts_at_ends(rows, episodes)
    return episodes


def _are_in_doubt(rows: Rows, episodes: Episodes, firsts: Ints) -> bool:
    """Whether they look too much like resets to be read as steps.

    A long log may have habits that pass for coincidences, so only two clues count there. In a short
    one that only flags divide, it is enough that these rows differ from its first.
    """
    if _repeating(rows, firsts[rows.ends[firsts - 1]]) > ENOUGH:
        return True
    openers, seconds = episodes.starts[episodes.opens], _seconds(episodes, firsts)
    if len(firsts) >= 2 * ENOUGH:
        unpaid = _continuing(rows, firsts) and _rewards_expected(rows, firsts, seconds, openers)
        return unpaid > _DOUBTFUL
    evidence = _coincidences(rows, episodes, firsts)
    if episodes.keys is not None or "step" in rows.sheet or episodes.are_of_one_size():
        return evidence > _DOUBTFUL
    return evidence > 0 or not np.isin(rows.states[firsts], rows.states[openers]).all()


def _without_padding(rows: Rows, episodes: Episodes) -> Episodes:
    """Where only flags divide the rows, a flag that stays raised makes each row an episode.

    The longer episodes then all begin at multiples of the length to which they were padded.
    """
    starts, sizes = episodes.starts, episodes.ends + 1 - episodes.starts
    if episodes.keys is not None or not (np.ptp(sizes) and rows.stops[episodes.ends].all()):
        return episodes
    period = np.gcd.reduce(np.append(starts[sizes > 1], episodes.rows))
    lengths = np.arange(sizes.max(), period + 1)
    weighed = [
        (_padding_evidence(rows, episodes, own), own) for own in lengths[period % lengths == 0]
    ]
    evidence, length = max(weighed, default=(0.0, 1))
    fillers = starts[starts % length != 0]
    if 0 < evidence < _SURE:
        raise InputError(
            f"{_place(rows, episodes, fillers[0])}: this row may be an episode of one step, or pad "
            f"the one before it to {length} rows. Add a column episode"
        )
    return episodes.joined(fillers) if evidence else episodes


def _padding_evidence(rows: Rows, episodes: Episodes, length: int) -> float:
    """How unlikely the rows that would pad each episode to this length would be as episodes."""
    starts, sizes = episodes.starts, episodes.ends + 1 - episodes.starts
    is_first = starts % length == 0
    fillers, are_alike = starts[~is_first], len(set(sizes[is_first])) == 1
    if are_alike or np.isin(rows.states[fillers], rows.states[starts[is_first]]).all():
        return 0.0
    evidence = (sizes[1:] > 1).sum() * np.log(length)  # the first begins at a multiple of any
    evidence += _surprise(rows.actions == rows.actions[fillers[0]], fillers)
    return evidence + _surprise(rows.states == rows.reached, fillers) + _continuing(rows, fillers)


def _surprise(marks: Flags, chosen: Ints) -> float:
    """−ln of the chance that so many rows are all marked, if the chosen ones are."""
    return -len(chosen) * np.log(marks.mean()) if len(chosen) and marks[chosen].all() else 0.0


def _continuing(rows: Rows, chosen: Ints) -> float:
    """The same for beginning where the row before them stopped, if the log says where that was."""
    continues = (rows.states[chosen] == rows.reached[chosen - 1]).all()
    return float(continues * len(chosen) * np.log(len(np.unique(rows.states))))


def _repeating(rows: Rows, chosen: Ints) -> float:
    """The same for so many having the state of the row before, as where stopping is no move."""
    from scipy.special import bdtrc

    own, before = rows.states[chosen], rows.states[chosen - 1]
    if not (repeats := (own == before).sum()):
        return 0.0
    chance = pandas.Series(before).value_counts(normalize=True).reindex(own, fill_value=0).mean()
    return -np.log(max(bdtrc(repeats - 1, len(chosen), chance), np.finfo(float).tiny))


def _coincidences(rows: Rows, episodes: Episodes, firsts: Ints) -> float:
    """How unlikely these rows would be as first steps, beside those that open their streams."""
    openers, seconds = episodes.starts[episodes.opens], _seconds(episodes, firsts)
    is_quiet, evidence = ~(rows.pays | rows.stops), _continuing(rows, firsts)
    if evidence or not is_quiet[openers].all():
        evidence += _surprise(is_quiet, firsts)
    is_start = np.isin(rows.states, rows.states[openers])
    if not is_start[firsts].all():
        evidence += _surprise(is_start, seconds)
        evidence += _surprise(
            ~rows.are_acted_in(rows.states, firsts), firsts[rows.ends[firsts - 1]]
        )
    return evidence


def _may_be_resets(rows: Rows, episodes: Episodes, firsts: Ints) -> bool:
    """Whether nothing in these rows rules that out."""
    if not len(firsts) or (rows.pays | rows.stops)[firsts].any() or not rows.acts[firsts - 1].all():
        return False
    reached = rows.reached[firsts - 1]
    is_elsewhere = (reached != rows.states[firsts]) & (reached != EMPTY)
    return not (is_elsewhere.any() or _have_one_length(rows, episodes))


def _are_resets(rows: Rows, episodes: Episodes, firsts: Ints) -> bool:
    states, reached = rows.states[firsts], rows.reached[firsts - 1]
    ends_the_log = episodes.keys is None and firsts[-1] == episodes.ends[-1]
    is_padded = ends_the_log and rows.have_one_action(firsts)
    if len(firsts) < ENOUGH and not (is_padded or (reached != EMPTY).all()):
        return False
    openers, seconds = episodes.starts[episodes.opens], _seconds(episodes, firsts)
    # A real first step may be free, too. But its state owes nothing to the episode before.
    is_unlike = rows.pays[openers].any() or depends(states, rows.pairs[firsts - 1])
    if is_unlike and _rewards_expected(rows, firsts, seconds, openers) >= min(ENOUGH, len(firsts)):
        return True
    starts = rows.states[np.append(openers, seconds)]
    has_one_start = len(seconds) > 0 and (starts == starts[0]).all() and (states != starts[0]).any()
    if _have_one_length(rows, episodes, later_extra=1):
        is_confirmed = (reached != EMPTY).all() or episodes.opens.sum() > 1
        return is_confirmed or is_padded or has_one_start or _refuse(rows, episodes, firsts[0])
    may_be_cut = np.zeros_like(rows.stops)
    if not rows.flags.keys() & {"terminated", "truncated"}:  # a time limit raises `done` too
        may_be_cut = episodes.steps() >= (episodes.ends - episodes.starts).max() - 1
    terminal = states[(rows.ends & ~may_be_cut)[firsts - 1]]
    if rows.are_acted_in(terminal, firsts).any():
        return False
    if not len(terminal):  # one state after every cut is the start itself
        return has_one_start and bool((states != states[0]).any())
    counts = np.unique(terminal, return_counts=True)[1]
    begin_alike = counts.mean() >= 2 and np.isin(rows.states[openers], rows.states[seconds]).all()
    if is_padded or has_one_start or begin_alike:
        return True
    return counts.min() >= ENOUGH and _refuse(rows, episodes, firsts[0])


def _seconds(episodes: Episodes, firsts: Ints) -> Ints:
    """The rows that follow these in their episodes."""
    return firsts[~episodes.is_last()[firsts]] + 1


def _place(rows: Rows, episodes: Episodes, row: int) -> str:
    return rows.sheet.place(np.arange(episodes.rows)[episodes.order][row], "state")


def _refuse(rows: Rows, episodes: Episodes, row: int) -> NoReturn:
    place = _place(rows, episodes, row)
    raise InputError(
        f"{place}: each episode but the first seems to begin with a row that only shows where the "
        f"last one stopped. {_REMEDY}. If the first episode began before the log did, remove that"
    )


def _rewards_expected(rows: Rows, firsts: Ints, seconds: Ints, openers: Ints) -> float:
    """How many of the `firsts` would pay or end, if they were steps like those that follow them."""
    chosen = rows.pairs[np.append(firsts, seconds)]
    own, next_ones = np.split(np.unique(chosen, return_inverse=True)[1], [len(firsts)])
    shows = rows.pays | rows.ends
    counts = np.bincount(next_ones, minlength=len(chosen))[own]
    shown = np.bincount(next_ones, shows[seconds], len(chosen))[own]
    # A pair that no second row has is judged by the rows that are sure to be first steps.
    unseen = min(rows.pays[openers].mean(), rows.pays[seconds].mean()) if len(seconds) else 0.0
    return float(np.where(counts > 0, shown / np.maximum(counts, 1), unseen).sum())


def _have_one_length(rows: Rows, episodes: Episodes, later_extra: int = 0) -> bool:
    """Whether all that stopped are as long as their streams' first, but for so many more rows."""
    sizes = episodes.ends - episodes.starts - later_extra * ~episodes.opens
    sizes = sizes[rows.stops[episodes.ends] | episodes.opens]
    return len(sizes) >= ENOUGH and bool((sizes == sizes[0]).all())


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
