"""Which of several parallel environments each row of a log is from."""

import numpy as np
import pandas

from abfsim_kernels.arrays import Flags, Ints

from ..errors import InputError, note
from .columns import STREAMS, key_of
from .naming import compared
from .sheet import Sheet, as_texts

_MOST_STREAMS, _ROWS_TRIED = 256, 4096
# Streams are clear if they make so many times as many agreements, and beyond so many deviations.
_LEAST_RATIO, _LEAST_DEVIATIONS = 1.25, 6


def named_streams(sheet: Sheet) -> Ints | None:
    """By the columns with names such as env_id and worker, if there are any."""
    columns = []
    for name, cells in sheet.unread():
        if STREAMS.fullmatch(key_of(name)) and (is_named := as_texts(cells).where(bool)).any():
            if not is_named.all():
                line = sheet.lines[np.argmin(is_named)]
                raise InputError(f"{sheet.path}, row {line}, column {name}: the cell is empty")
            distinct, codes = as_texts(cells)
            columns.append(np.unique(distinct, return_inverse=True)[1][codes])
    if not columns:
        return None
    streams = np.zeros(len(sheet.lines), np.int64)
    for column in columns:
        streams = np.unique(streams * (column.max() + 1) + column, return_inverse=True)[1]
    return streams


def are_contradicted(sheet: Sheet, streams: Ints) -> bool:
    """Whether the next row clearly follows from a row better than its own stream's next one does.

    The column then says something else, such as whose turn it is.
    """
    pairs, states = _first_rows(sheet)
    order = np.argsort(streams[:_ROWS_TRIED], kind="stable")
    return _is_clearly_more(
        _agreements(pairs, states, 1), _agreements(pairs[order], states[order], 1)
    )


def guessed_streams(sheet: Sheet, marks: Flags) -> Ints | None:
    """Streams take turns if a row foretells the one p rows on far better than the next.

    `marks` has the rows at which episodes stop, or start. Some column must then have the period p.
    """
    (pairs, states), seen = _first_rows(sheet), marks[:_ROWS_TRIED]
    causes = 2 * pairs + seen
    # Every stream has rows of both kinds, which rules out the period of episodes of one length.
    kinds = np.flatnonzero(seen), np.flatnonzero(~seen)
    periods = [
        period
        for period in range(2, min(_MOST_STREAMS, len(states) // 8) + 1)
        if all(np.bincount(rows % period, minlength=period).all() for rows in kinds)
    ]
    agreements = {period: _agreements(causes, states, period) for period in (1, *periods)}
    period = max(agreements, key=agreements.__getitem__)
    if not _is_clearly_more(agreements[period], agreements[1]):
        return None
    streams = np.arange(len(marks)) % period
    for name, cells in sheet.unread():
        if np.array_equal(pandas.factorize(cells)[0], streams):
            note(
                f"{sheet.path}: the column {name} was read as naming {period} parallel environments"
            )
            return streams
    raise InputError(
        f"{sheet.path}: its rows seem to come in turn from {period} parallel environments. Add a "
        "column env_id that names each row's, or that is 0 throughout if there is only one"
    )


def _first_rows(sheet: Sheet) -> tuple[Ints, Ints]:
    """Numbers for their pairs of a state and an action, and for their states."""
    states, actions = (compared(sheet, name)[0][:_ROWS_TRIED] for name in ("state", "action"))
    return np.unique(states * (actions.max() + 2) + actions, return_inverse=True)[1], states


def _is_clearly_more(agreements: int, others: int) -> bool:
    return agreements > max(_LEAST_RATIO * others, others + _LEAST_DEVIATIONS * (others + 1) ** 0.5)


def _agreements(causes: Ints, states: Ints, period: int) -> int:
    """How many pairs of rows with one cause have one state `period` rows on."""
    later = states[period:] + 1
    counts = np.unique(causes[:-period] * (later.max(initial=0) + 1) + later, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2
