"""Which of several parallel environments each row of a log is from."""

import numpy as np
import pandas

from abfsim_kernels.arrays import Flags, Ints

from ..errors import InputError, note
from .columns import STREAMS, SURE_STREAMS, key_of
from .naming import compared
from .sheet import Sheet, as_texts

_MOST_STREAMS, _ROWS_TRIED = 256, 4096
# Streams are clear if they make so many times as many agreements, and beyond so many deviations.
_LEAST_RATIO, _LEAST_DEVIATIONS = 1.25, 6


def named_streams(sheet: Sheet) -> tuple[Ints | None, bool]:
    """By the columns with names such as env_id and worker, and whether the rows bear that out.

    Such a column may also say something else, such as whose turn it is. So unless its name or its
    period leaves no doubt, a row must foretell its stream's next one better than the file's next.
    """
    streams, is_likely = None, False
    for name, cells in sheet.unread():
        if not STREAMS.fullmatch(key_of(name)):
            continue
        texts, is_sure = as_texts(cells), SURE_STREAMS.fullmatch(key_of(name))
        if (is_named := texts.where(bool)).all():
            codes = np.unique(texts.distinct, return_inverse=True)[1][texts.codes]
            streams = pandas.factorize(
                codes + (0 if streams is None else streams * len(texts.distinct))
            )[0]
            is_likely |= bool(is_sure)
        elif is_sure and is_named.any():
            line = sheet.lines[np.argmin(is_named)]
            raise InputError(f"{sheet.path}, row {line}, column {name}: the cell is empty")
    if streams is None:
        return None, False
    is_likely |= np.array_equal(streams, np.arange(len(streams)) % (streams.max() + 1))
    pairs, states = _first_rows(sheet)
    order = np.argsort(streams[:_ROWS_TRIED], kind="stable")
    own, plain = _agreements(pairs[order], states[order], 1), _agreements(pairs, states, 1)
    return streams, not _is_clearly_more(plain, own) if is_likely else _is_clearly_more(own, plain)


def depends(states: Ints, causes: Ints) -> bool:
    """Whether rows with one cause clearly agree in their state more often than any two do."""
    alike = np.zeros_like(states)
    both, by_cause, by_state = (
        _agreements(*columns, 0) for columns in ((causes, states), (causes, alike), (alike, states))
    )
    return _is_clearly_more(both, by_cause * by_state / max(_agreements(alike, alike, 0), 1))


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
    for name, cells in sheet.unread():
        codes = pandas.factorize(cells[:_ROWS_TRIED])[0]
        period = int(codes.max()) + 1
        if period not in periods or (codes != np.arange(len(codes)) % period).any():
            continue
        if _is_clearly_more(agreements[period], agreements[1]):
            note(
                f"{sheet.path}: the column {name} was read as naming {period} parallel environments"
            )
            return pandas.factorize(cells)[0]
        if not _is_clearly_more(agreements[1], agreements[period]):
            raise InputError(
                f"{sheet.path}: the column {name} repeats every {period} rows, as the names of "
                "parallel environments do. If it has those, name it env_id; otherwise remove it"
            )
    period = max(agreements, key=agreements.__getitem__)
    # A column next_state settles it, since each is later held against the row that follows.
    if "next_state" not in sheet and _is_clearly_more(agreements[period], agreements[1]):
        raise InputError(
            f"{sheet.path}: its rows seem to come in turn from {period} parallel environments. Add "
            "a column env_id that names each row's, or that is 0 throughout if there is only one"
        )
    return None


def _first_rows(sheet: Sheet) -> tuple[Ints, Ints]:
    """Numbers for their pairs of a state and an action, and for their states."""
    states, actions = (compared(sheet, name)[0][:_ROWS_TRIED] for name in ("state", "action"))
    return np.unique(states * (actions.max() + 2) + actions, return_inverse=True)[1], states


def _is_clearly_more(agreements: float, others: float) -> bool:
    return agreements > max(_LEAST_RATIO * others, others + _LEAST_DEVIATIONS * (others + 1) ** 0.5)


def _agreements(causes: Ints, states: Ints, period: int) -> int:
    """How many pairs of rows with one cause have one state `period` rows on."""
    later = states[period:] + 1
    counts = np.unique(
        causes[: len(later)] * (later.max(initial=0) + 1) + later, return_counts=True
    )[1]
    return int(counts @ (counts - 1)) // 2
