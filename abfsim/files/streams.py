"""Which of several parallel environments each row of a log is from.

In the right order, each row foretells the state of the next. In every function, `marks` has the
rows at which episodes stop, or start.
"""

import numpy as np
import pandas

from abfsim_kernels.arrays import Flags, Ints

from ..errors import InputError, note
from .columns import STREAMS, SURE_STREAMS, key_of
from .likelihood import SURE, surprise
from .naming import compared
from .sheet import Sheet, as_texts

_MOST_STREAMS, _ROWS_TRIED = 256, 4096


def named_streams(sheet: Sheet, marks: Flags) -> tuple[Ints | None, bool]:
    """By the columns with names such as env_id and worker, and whether the rows bear that out.

    Such a column may also say something else, such as whose turn it is. So unless its name leaves
    no doubt, the rows decide. If they cannot, a column with a fixed period is believed.
    """
    streams, is_certain = None, False
    for name, cells in sheet.unread():
        if not STREAMS.fullmatch(key_of(name)):
            continue
        texts, is_sure = as_texts(cells), SURE_STREAMS.fullmatch(key_of(name))
        if (is_named := texts.where(bool)).all():
            codes = np.unique(texts.distinct, return_inverse=True)[1][texts.codes]
            streams = pandas.factorize(
                codes + (0 if streams is None else streams * len(texts.distinct))
            )[0]
            is_certain |= bool(is_sure)
        elif is_sure and is_named.any():
            line = sheet.lines[np.argmin(is_named)]
            raise InputError(f"{sheet.path}, row {line}, column {name}: the cell is empty")
    if streams is None or is_certain:
        return streams, is_certain
    odds = _FirstRows(sheet, marks).odds_of(streams[:_ROWS_TRIED])
    return streams, odds > (-SURE if _take_turns(streams) else SURE)


def guessed_streams(sheet: Sheet, marks: Flags) -> Ints | None:
    """By a column of any name that has a fixed period. Streams that no column names are refused."""
    rows, unmarked = _FirstRows(sheet, marks), np.flatnonzero(~marks[:_ROWS_TRIED])
    # No stream has only marked rows, which rules out the period of episodes of one length.
    periods = [
        period
        for period in range(2, min(_MOST_STREAMS, len(marks) // 8) + 1)
        if np.bincount(unmarked % period, minlength=period).all()
    ]
    for name, cells in sheet.unread():
        codes = pandas.factorize(cells[:_ROWS_TRIED])[0]
        if (period := int(codes.max()) + 1) not in periods or not _take_turns(codes):
            continue
        if (odds := rows.odds_of(codes)) > SURE:
            note(
                f"{sheet.path}: the column {name} was read as naming {period} parallel environments"
            )
            return pandas.factorize(cells)[0]
        if odds > -SURE:
            raise InputError(
                f"{sheet.path}: the column {name} repeats every {period} rows, as the names of "
                "parallel environments do. If it has those, name it env_id; otherwise remove it"
            )
    # A column next_state settles it, since each is later held against the row that follows.
    if periods and "next_state" not in sheet:
        period = max(periods, key=rows.agreement)
        if rows.odds_of(np.arange(len(rows.states)) % period) > SURE:
            raise InputError(
                f"{sheet.path}: its rows seem to come in turn from {period} parallel environments. "
                "Add a column env_id that names each row's, or that is 0 throughout if there is "
                "only one"
            )
    return None


def _take_turns(streams: Ints) -> bool:
    return np.array_equal(streams, np.arange(len(streams)) % (streams.max() + 1))


class _FirstRows:
    """A log's first states, and what the next may depend on: the mark, the state or the pair."""

    def __init__(self, sheet: Sheet, marks: Flags) -> None:
        states, actions = (compared(sheet, own)[0][:_ROWS_TRIED] + 1 for own in ("state", "action"))
        places = np.array([0 * states, states, states * (actions.max() + 1) + actions])
        self.states, self._marks = states, marks[:_ROWS_TRIED]
        self._causes = 2 * places + self._marks

    def odds_of(self, streams: Ints) -> float:
        """Against reading the rows as one stream."""
        plain, own = np.arange(len(streams)), np.argsort(streams, kind="stable")
        return self._surprise(plain) - self._surprise(own)

    def agreement(self, period: int) -> float:
        """A quick guide to the odds: how well each pair foretells the row so far on."""
        later = np.roll(self.states, -period)
        counts = np.unique(self._causes[-1] * (later.max() + 1) + later, return_counts=True)[1]
        return float(counts @ np.log(counts))

    def _surprise(self, order: Ints) -> float:
        causes, reached = self._causes[:, order], np.roll(self.states[order], -1)
        moves, count = reached != self.states[order], len(np.unique(reached))
        # A time limit marks parallel rows together, which one stream would rarely do.
        marks, rows = self._marks[order], np.arange(len(order))
        times = rows - np.maximum.accumulate(rows * np.roll(marks, 1))
        return (
            surprise(moves, 2, causes)
            + surprise(reached[moves], count, causes[:, moves])
            + surprise(marks, 2, np.vstack([causes // 2, times]))
        )
