"""The odds that some rows of a log are no steps, by how well each reading fits an unknown task."""

from dataclasses import dataclass, replace

import numpy as np

from abfsim_kernels.arrays import Flags, Ints

from .episodes import Episodes
from .likelihood import RARE, SURE, surprise
from .naming import EMPTY
from .rows import Rows

_ROWS_TRIED, _LEAST_EPISODES_TRIED = 8192, 32


def odds_of_resets(rows: Rows, episodes: Episodes, firsts: Ints) -> float:
    """That these first rows only show where the episode before stopped, and are no steps."""
    firsts = firsts[: max(_LEAST_EPISODES_TRIED, (firsts < _ROWS_TRIED).sum())]
    opens = episodes.opens & (episodes.opens.cumsum() <= _LEAST_EPISODES_TRIED)
    is_tried = episodes.by_row(opens | (episodes.starts <= firsts[-1])) & rows.acts
    is_first = np.isin(np.arange(episodes.rows), firsts)
    is_before = np.roll(is_first, -1)

    plain = _Steps.of(rows, episodes)
    unknown = replace(plain, reached=np.where(is_before, EMPTY, plain.reached))
    onward = replace(plain, reached=np.where(is_before, np.roll(rows.states, -1), plain.reached))
    begins, count = plain.times == 0, plain.only(is_tried).state_count()
    # A task may go on from where it was cut off, and very rarely from where it ended.
    going_on = SURE if rows.ends.any() else RARE
    as_steps = min(
        plain.surprise(is_tried, begins, count),
        # A reset within the step puts the next start into the column next_state.
        unknown.surprise(is_tried, begins, count) + RARE,
        onward.surprise(is_tried, begins & ~is_first, count) + going_on,
    )
    # After resets the steps count from 1, so that both readings can tell the same rows apart.
    later = replace(onward, times=plain.times + episodes.by_row(~is_first[episodes.starts]))
    is_step = is_tried & ~is_first
    as_resets = later.surprise(is_step, later.times == 1, count)
    rests = (plain.reached == plain.states) | (plain.reached == EMPTY)
    if rests[firsts].all():  # the task may go on across its resets too
        as_resets = min(as_resets, later.surprise(is_step, begins, count) + going_on)
    return as_steps - as_resets


def odds_of_padding(rows: Rows, episodes: Episodes, length: int) -> float:
    """That rows pad each episode to this length, against their being episodes of one step."""
    steps = _Steps.of(rows, episodes)
    is_filler = (steps.times == 0) & (np.arange(episodes.rows) % length != 0)
    tried = slice(np.argmax(is_filler) + _ROWS_TRIED)
    steps, is_filler = steps.only(tried), is_filler[tried]
    fillers, before = steps.only(is_filler), steps.only(np.roll(is_filler, -1))
    begins, count = steps.times == 0, steps.state_count()

    repeats = (fillers.states == before.states) | (fillers.states == before.reached)
    of_fillers = (
        surprise(repeats, 2, np.array([np.roll(is_filler, 1)[is_filler]]))
        + surprise(fillers.states[~repeats], count)
        + surprise(fillers.pays, 2, np.array([0 * before.pays, before.pays]))
        + 2 * np.log(length / (steps.times.max() + 1))  # rarely far beyond the longest episode
    )
    if not np.ptp(fillers.actions):  # a policy may explain one action too, so it counts little
        share = (steps.actions == fillers.actions[0]).mean()
        of_fillers -= min(-len(repeats) * np.log(share), RARE)
    steps = replace(steps, reached=np.where(steps.ends | steps.cuts, EMPTY, steps.reached))
    as_steps = steps.surprise(np.ones_like(begins), begins, count)
    return as_steps - steps.surprise(~is_filler, begins, count) - of_fillers


@dataclass(frozen=True)
class _Steps:
    """A log's rows as one reading sees them. `reached` is EMPTY where it is not known."""

    times: Ints
    states: Ints
    actions: Ints
    pays: Flags
    ends: Flags
    cuts: Flags
    reached: Ints

    @classmethod
    def of(cls, rows: Rows, episodes: Episodes) -> "_Steps":
        reached = np.where(episodes.is_last(), rows.reached, np.roll(rows.states, -1))
        cuts = rows.stops & ~rows.ends
        return cls(episodes.steps(), rows.states, rows.actions, rows.pays, rows.ends, cuts, reached)

    def only(self, chosen: Flags | slice) -> "_Steps":
        return _Steps(*(column[chosen] for column in vars(self).values()))

    def state_count(self) -> int:
        """Those that were seen, and one more."""
        return len(np.unique(np.concatenate([self.states, self.reached, [EMPTY]])))

    def surprise(self, is_step: Flags, begins: Flags, state_count: int) -> float:
        """That of the starts, and of outcomes that may depend on the state, action and time."""
        times, states, actions, pays, ends, cuts, reached = vars(self.only(is_step)).values()
        places = 0 * states, actions, states, states * (actions.max() + 1) + actions
        # The times before 1 or 2 may be unlike the rest, or each time may be.
        phases = [np.minimum(times, last) for last in (0, 1, 2, times.max())]
        causes = np.array([own * (times.max() + 1) + phase for own in places for phase in phases])
        is_known = reached != EMPTY
        moves = is_known & (reached != states)
        # A move that ends the episode may follow the rule of the others, or one of its own.
        together, *apart = (
            surprise(reached[own], state_count - 1, causes[:, own])
            for own in (moves, moves & ends, moves & ~ends)
        )
        return (
            surprise(states[begins[is_step]], state_count)
            + surprise(ends, 2, causes)
            + surprise(cuts[~ends], 2, causes[:, ~ends])
            + surprise(pays, 2, np.vstack([causes, 3 * causes + ends + 2 * cuts]))
            + surprise(moves[is_known], 2, np.vstack([causes, 2 * causes + ends])[:, is_known])
            + min(together, sum(apart))
        )
