"""Λ⁻¹ for Λ = λI + Σ xxᵀ, kept as a triangular square root under rank-one updates."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, Ints, is_measuring, zeros
from ..jit.parts import Part
from ..simd.copying import copy_array
from ..simd.lanes import Lanes, fma, full_pack, full_tile, greater_bits, height, sqrt, total, width
from ..simd.layout import (
    PACK,
    by_item,
    pack_of,
    pack_start,
    packed,
    packs,
    padded,
    place_of,
    unsigned,
)
from ..simd.memory import load, load_row, load_tile, spread, store
from ..state import Listing, Stored, require
from .ensemble import Ensemble

_DRAWS_IN_CACHE = 64
_SHRINK, _TURN = range(2)


@functools.lru_cache(maxsize=8)
def _diagonal(*sizes: int) -> tuple[Ints, ...]:
    groups, rows = np.nonzero(np.arange(max(sizes)) < np.array(sizes)[:, None])
    return packed(groups, rows, rows)


class Covariance(Part):
    """The inverses of some Gram matrices Λ, each kept as an upper triangular R with RRᵀ = Λ⁻¹.

    The matrices, or *groups*, are independent and have the given `sizes`. Each starts as λI, for
    the `ridge` λ. The root gives the three things that a learner needs without any factorisation:
    Λ⁻¹x, the norm of x in Λ⁻¹, and a draw from N(0, Λ⁻¹).

    Methods take the number of `active` coordinates. No row so far had an entry beyond them, so the
    rest of R is still diagonal.

    Attributes
    ----------
    root : array [groups, size, size], packed so that a vector spans a column of R
    log_det : array [groups], ln (det Λ / det λI)
    """

    def __init__(self, sizes: Sequence[int], ridge: float) -> None:
        self.groups, self.size = len(sizes), max(sizes)
        self.sizes, self.prior_root = np.array(sizes, np.int64), ridge**-0.5
        length = padded(self.size)
        self.root = zeros(self.groups, packs(length), length, PACK)
        self.log_det = zeros(self.groups)
        self.whitened = zeros(length)  # Rᵀx of the last row
        self.gain = zeros(length)  # Λ⁻¹x of the last row, before its update
        self.partial = zeros(length, PACK)  # scratch
        self.scales = zeros(2, length)  # scratch
        if not is_measuring():
            self.root[_diagonal(*self.sizes.tolist())] = self.prior_root

    def copy_from(self, other: "Covariance") -> None:
        copy_array(other.root, self.root)
        copy_array(other.log_det, self.log_det)

    def write_root(self, group: int, columns: range, out: Floats) -> None:
        """Copy these whole packs of columns of R's upper packs into an ordinary matrix."""
        for i in range(columns.stop):
            entries, row = self.root[group, pack_of(i)], out[i]
            for j in range(unsigned(max(pack_start(i), columns.start)), unsigned(columns.stop)):
                row[j] = entries[j, place_of(i)]

    def whiten(self, group: int, row: Floats, active: int) -> float:
        """Set `whitened` to Rᵀx, and return ‖x‖² in the norm of Λ⁻¹."""
        partial, squared_norm = self.partial, 0.0
        for j in range(active):
            store(partial, (j, 0), full_pack(0.0))
        for first in range(0, active, PACK):  # which reads R in its order, and skips zeros in x
            x = load(row, (first,))
            if greater_bits(x * x, 0.0):
                for j in range(first, active):
                    column = load(self.root, packed(group, first, j))
                    store(partial, (j, 0), fma(column, x, load(partial, (j, 0))))
        for j in range(active):
            self.whitened[j] = whitened = total(load(partial, (j, 0)))
            squared_norm += whitened * whitened
        return squared_norm

    def set_gain(self, group: int, row: Floats, active: int) -> None:
        """`gain` ← Λ⁻¹x."""
        self.whiten(group, row, active)
        for first in range(0, active, PACK):
            gain = full_pack(0.0)
            for j in range(first, active):
                gain = fma(load(self.root, packed(group, first, j)), self.whitened[j], gain)
            store(self.gain, (first,), gain)

    def trace(self, group: int, active: int) -> float:
        """tr Λ⁻¹ over the active coordinates."""
        summed = 0.0
        for first in range(0, active, PACK):
            squares = full_pack(0.0)
            for j in range(first, active):
                column = load(self.root, packed(group, first, j))
                squares = fma(column, column, squares)
            summed += total(squares)
        return summed

    def add_row(self, group: int, row: Floats, active: int) -> float:
        """Λ += xxᵀ. Sets `gain`, and returns Sherman and Morrison's denominator 1 + xᵀΛ⁻¹x.

        This is Carlson's square-root form, which cannot lose positive definiteness.
        """
        squared_norm = self.whiten(group, row, active)
        whitened, scales = self.whitened, self.scales
        before, after = _SHRINK, _TURN  # rows that first hold each column's denominators
        denominator = 1.0
        for j in range(pack_start(active + PACK - 1)):
            scales[before, j] = denominator
            denominator += whitened[j] * whitened[j] if j < active else 0.0
            scales[after, j] = denominator
        for j in range(0, active, PACK):
            old, new = load(scales, (before, j)), load(scales, (after, j))
            factor = sqrt(old / new)
            store(scales, (_SHRINK, j), factor)
            store(scales, (_TURN, j), (0.0 - load(whitened, (j,))) / old * factor)
        # Each pack's gain is a chain of dependent steps, so two packs run side by side.
        for first in range(0, active, 2 * PACK):
            second, gain, second_gain = first + PACK, full_pack(0.0), full_pack(0.0)
            for j in range(first, min(second, active)):
                gain = self._turn_column(group, first, j, gain)
            for j in range(second, active):
                gain = self._turn_column(group, first, j, gain)
                second_gain = self._turn_column(group, second, j, second_gain)
            store(self.gain, (first,), gain)
            if second < active:
                store(self.gain, (second,), second_gain)
        self.log_det[group] += math.log1p(squared_norm)
        return denominator

    def _turn_column(self, group: int, first: int, j: int, gain: Lanes) -> Lanes:
        """Update a pack of column j of R, and add that column's part to the gain."""
        place, scales = packed(group, first, j), self.scales
        column = load(self.root, place)
        store(self.root, place, fma(gain, scales[_TURN, j], column * scales[_SHRINK, j]))
        return fma(column, self.whitened[j], gain)

    def sample(self, group: int, active: int, ensemble: Ensemble) -> None:
        """Leave a draw from N(0, Λ⁻¹) for each member in `ensemble.draws`."""
        tile, draws, size = ensemble.tile, ensemble.draws, self.sizes[group]
        ensemble.draw_normals(size)
        # z ← Rz in place: row i needs only z_j for j ≥ i, and those are overwritten later.
        for lane in range(0, ensemble.lanes, width(tile)):
            for first in range(0, size, _DRAWS_IN_CACHE):
                stop = first + _DRAWS_IN_CACHE
                top = 0 if first < active else first  # beyond `active`, R is diagonal
                for i in range(top, min(stop, size), height(tile)):
                    mixed = load_tile(tile, draws, (i, lane)) if i < first else full_tile(tile, 0.0)
                    for j in range(max(i, first), min(stop, max(active, i + height(tile)))):
                        entries = spread(tile, self.root, packed(group, i, j))
                        mixed = fma(entries, load_row(tile, draws, (j, lane)), mixed)
                    store(draws, (i, lane), mixed)

    def total_log_det(self) -> float:
        """The log-determinant of the block-diagonal matrix of all groups."""
        log_det = 0.0
        for group in range(self.groups):
            log_det += self.log_det[group]
        return log_det

    def stored(self) -> Listing:
        yield "root", Stored(*by_item(self.root[:, :, : self.size], np.arange(self.size)))
        yield "log_det", Stored(self.log_det, least=0)

    def restored(self) -> None:
        is_root = (self.root[_diagonal(*self.sizes.tolist())] > 0).all()
        for pack, first in enumerate(range(0, self.size, PACK)):
            # Within a pack, entry [j, place] is R[first + place, j].
            is_root &= not np.triu(self.root[:, pack, : first + PACK], 1 - first).any()
        require(is_root, "a covariance's root is not upper triangular with a positive diagonal")
