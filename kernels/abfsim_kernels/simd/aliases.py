"""Walker's alias tables: a draw from a fixed distribution in constant time.

A table's length is a power of two. The low bits of a draw pick an entry, and its high bits are
compared with the entry's, as signed numbers. If they are not below, the entry's own low bits
name the outcome.
"""

import numpy as np

from ..arrays import Bits, Floats, Ints
from ..jit.compiling import entry_point, kernel
from .lanes import Lanes, lowest_bit, where_greater
from .memory import gather


def alias_tables(masses: Floats) -> Ints:
    """One table for each row of nonnegative masses, along the last axis."""
    outcomes, sums = masses.shape[-1], masses.sum(axis=-1, keepdims=True)
    length = 1 << (outcomes - 1).bit_length()
    shares = np.zeros((*masses.shape[:-1], length))
    shares[..., :outcomes] = masses * length / np.where(sums > 0, sums, 1.0)
    others = np.zeros(shares.shape, np.uint64) + np.arange(length, dtype=np.uint64)
    waiting = np.empty(length, np.int64)
    _pair_outcomes(shares.reshape(-1, length), others.reshape(-1, length), waiting)
    thresholds = (np.minimum(shares, np.nextafter(1, 0)) * 2.0**64).astype(np.uint64)
    return (thresholds & ~np.uint64(length - 1) | others).view(np.int64) ^ -(2**63)


@entry_point
def _pair_outcomes(shares: Floats, others: Bits, waiting: Ints) -> None:
    """Vose's method. Outcomes below their share wait at the front, and the others at the back."""
    outcomes = len(waiting)
    for row in range(len(shares)):
        share, poor, rich = shares[row], 0, outcomes
        for outcome in range(outcomes):
            if share[outcome] < 1.0:
                waiting[poor], poor = outcome, poor + 1
            else:
                waiting[rich - 1], rich = outcome, rich - 1
        while poor > 0 and rich < outcomes:
            taker, giver, poor = waiting[poor - 1], waiting[rich], poor - 1
            others[row, taker] = giver
            share[giver] = (share[giver] + share[taker]) - 1.0
            if share[giver] < 1.0:
                waiting[poor], poor, rich = giver, poor + 1, rich + 1


@kernel
def alias_places(tables: Ints, rows: Lanes, words: Lanes) -> Lanes:
    """The entries that a pack of the tables need, for 64 random bits each."""
    return rows << lowest_bit(tables.shape[1]) | words & (tables.shape[1] - 1)


@kernel
def pick_aliases(tables: Ints, places: Lanes, words: Lanes) -> Lanes:
    low, entries = tables.shape[1] - 1, gather(tables, places)
    return where_greater(entries, words | low, words, entries) & low
