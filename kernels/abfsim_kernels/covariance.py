"""Λ⁻¹ for Λ = λI + Σ xxᵀ, kept as a triangular square root under rank-one updates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import BLOCK, Floats, blocks, padded, stores, zeros
from .compiling import part
from .ensemble import Ensemble
from .lanes import (
    any_greater,
    fma,
    full_block,
    full_tile,
    height,
    load,
    load_row,
    load_tile,
    spread,
    sqrt,
    store,
    total,
    width,
)

_DRAWS_IN_CACHE = 64


@part
@stores("root", "log_det")
class Covariance(NamedTuple):
    """Independent groups, each an upper triangular R with RRᵀ = Λ⁻¹.

    Methods take the number of `active` coordinates: no row so far had an entry beyond them, so
    the rest of R is still diagonal.
    """

    root: Floats  # R[i, j] at [group, i // BLOCK, j, i % BLOCK]
    log_det: Floats  # log (det Λ / det λI) [group]
    whitened: Floats  # Rᵀx of the last row
    gain: Floats  # Λ⁻¹x of the last row, before its update
    partial: Floats  # scratch [n, BLOCK]
    scales: Floats  # scratch [2, n]

    def whiten(self, group: int, row: Floats, active: int) -> float:
        """Set `whitened` to Rᵀx, and return ‖x‖² in the norm of Λ⁻¹."""
        for j in range(active):
            store(self.partial, (j, 0), full_block(0.0))
        for first in range(0, active, BLOCK):
            x = load(row, (first,))
            for j in range(first, active if any_greater(x * x, 0.0) else first):
                column = load(self.root, (group, first // BLOCK, j, 0))
                store(self.partial, (j, 0), fma(column, x, load(self.partial, (j, 0))))
        squared_norm = 0.0
        for j in range(active):
            self.whitened[j] = total(load(self.partial, (j, 0)))
            squared_norm += self.whitened[j] * self.whitened[j]
        return squared_norm

    def rank_one_update(self, group: int, row: Floats, active: int) -> float:
        """Λ += xxᵀ by Carlson's square-root form of Sherman–Morrison, which cannot lose
        positive definiteness. Sets `gain` and returns the denominator 1 + xᵀΛ⁻¹x."""
        squared_norm = self.whiten(group, row, active)
        whitened, scales = self.whitened, self.scales
        before, after = 0, 1
        denominator = 1.0
        for j in range(-(-active // BLOCK) * BLOCK):
            scales[before, j] = denominator
            denominator += whitened[j] * whitened[j] if j < active else 0.0
            scales[after, j] = denominator
        shrink, turn = before, after
        for j in range(0, active, BLOCK):
            old, new = load(scales, (before, j)), load(scales, (after, j))
            factor = sqrt(old / new)
            store(scales, (shrink, j), factor)
            store(scales, (turn, j), (0.0 - load(whitened, (j,))) / old * factor)
        for first in range(0, active, BLOCK):
            gain = full_block(0.0)
            for j in range(first, active):
                place = (group, first // BLOCK, j, 0)
                column = load(self.root, place)
                store(self.root, place, fma(gain, scales[turn, j], column * scales[shrink, j]))
                gain = fma(column, whitened[j], gain)
            store(self.gain, (first,), gain)
        self.log_det[group] += math.log1p(squared_norm)
        return denominator

    def sample(self, group: int, size: int, active: int, ensemble: Ensemble) -> None:
        """Leave a draw from N(0, Λ⁻¹) for each member in `ensemble.draws`."""
        ensemble.draw_normals(size)
        tile, draws = ensemble.tile, ensemble.draws
        # z ← Rz in place: row i needs only z_j for j ≥ i, and those are overwritten later.
        for lane in range(0, ensemble.lanes, width(tile)):
            for first in range(0, size, _DRAWS_IN_CACHE):
                stop = first + _DRAWS_IN_CACHE
                for i in range(0 if first < active else first, min(stop, size), height(tile)):
                    mixed = load_tile(tile, draws, (i, lane)) if i < first else full_tile(tile, 0.0)
                    for j in range(max(i, first), min(stop, max(active, i + height(tile)))):
                        entries = spread(tile, self.root, (group, i // BLOCK, j, i % BLOCK))
                        mixed = fma(entries, load_row(tile, draws, (j, lane)), mixed)
                    store(draws, (i, lane), mixed)

    def total_log_det(self) -> float:
        """Of the block-diagonal matrix of all groups."""
        log_det = 0.0
        for group in range(len(self.log_det)):
            log_det += self.log_det[group]
        return log_det


def new_covariance(sizes: Sequence[int], ridge: float) -> Covariance:
    """Λ = ridge · I for groups of the given sizes."""
    size = padded(max(sizes))
    root = zeros(len(sizes), blocks(size), size, BLOCK)
    groups, diagonal = np.nonzero(np.arange(size) < np.array(sizes)[:, None])
    root[groups, diagonal // BLOCK, diagonal, diagonal % BLOCK] = ridge**-0.5
    return Covariance(
        root, zeros(len(sizes)), zeros(size), zeros(size), zeros(size, BLOCK), zeros(2, size)
    )


def dense_root(covariance: Covariance, group: int, size: int) -> Floats:
    """R as an ordinary matrix [size, size]."""
    panels = covariance.root[group]
    return panels.transpose(0, 2, 1).reshape(-1, panels.shape[1])[:size, :size].copy()
