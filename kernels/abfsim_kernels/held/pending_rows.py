"""The rows that a regression has seen since its last plan, kept apart from its covariance."""

import numpy as np

from ..arrays import Floats, integers, zeros
from ..estimators.covariance import Covariance
from ..estimators.growth import LargestEigenvalue, has_grown
from ..estimators.root_update import RootUpdate
from ..jit.parts import Part
from ..simd.copying import copy_array, fill_array
from ..simd.elementary import dot
from ..simd.layout import PACK, pack_start, padded
from ..simd.matrices import (
    LEFT_LOWER,
    LEFT_UPPER,
    OUT_UPPER,
    REPLACES,
    RIGHT_UPPER,
    TRANSPOSED,
    add_outer_products,
    add_upper,
    clear,
    matrices,
    multiply,
)
from ..simd.memory import load, store
from ..state import Listing, Stored

LARGEST_RAW_GRAM = 1e8
"""Up to this many times the ridge, the rounding of a Gram matrix is 10⁻⁸ of the ridge."""

_PANEL_ROWS = 128
_GRAM = TRANSPOSED + OUT_UPPER


class PendingRows(Part):
    """ΔΛ = Σ xxᵀ of a regression's new rows, in whichever of three forms is cheapest.

    A few rows wait in `panel` [groups, rows, D], and become rank-one updates. More rows are
    whitened, and added to `whitened_gram` [groups, D, D], which is Rᵀ ΔΛ R. Many rows are added to
    `raw_gram`, which is ΔΛ itself and costs half as much.

    The raw form is used only while its rounding stays far below the ridge, which means for up to
    `most_raw_episodes`.
    """

    def __init__(self, covariance: Covariance, most_raw_episodes: float, is_sparse: bool) -> None:
        groups, size = covariance.groups, covariance.size
        self.covariance, self.update = covariance, RootUpdate(covariance)
        self.most_raw_episodes, self.is_sparse = most_raw_episodes, is_sparse
        self.capacity = max(_PANEL_ROWS, padded(self._few(size) + 1))
        self.panel = matrices(groups, self.capacity, size + PACK - 1)  # a row's end overhangs
        self.waiting = integers(groups)  # rows in the panel
        self.whitened_gram, self.whitened_rows = matrices(groups, size, size), integers(groups)
        self.raw_gram, self.raw_rows = matrices(groups, size, size + PACK - 1), integers(groups)
        self.episodes = zeros(groups)
        self.earlier_rows = integers(groups)  # at the last test or commit, to foresee the next
        self.root, self.root_size = matrices(groups, size, size), integers(groups)  # R, by rows
        self.whitened = matrices(self.capacity, size)  # scratch
        self.nonzeros = integers(padded(size) * is_sparse)  # scratch
        self.overlaps = matrices(self._few(size), self._few(size))  # scratch
        self.eigenvalue = LargestEigenvalue(self.update.lower)

    def _few(self, active: int) -> int:
        """The most rank-one updates that are cheaper than a factorisation."""
        return 4 + active // 12

    def add_row(self, group: int, active: int, count: int) -> None:
        """Take in the panel's next row, into which the caller has written √count · x."""
        self.waiting[group] += 1
        self.episodes[group] += count
        if self.waiting[group] == self.capacity:
            self._fold(group, active)

    def _has_few(self, group: int, active: int) -> bool:
        has_gram = self.whitened_rows[group] + self.raw_rows[group] > 0
        return not has_gram and self.waiting[group] <= self._few(active)

    def has_grown(self, group: int, active: int, share: float) -> bool:
        """Whether the largest eigenvalue of Rᵀ ΔΛ R has reached this share."""
        self.earlier_rows[group] = self._rows(group)
        if self._has_few(group, active):
            self._write_overlaps(group, active)
            matrix, size = self.overlaps, padded(self.waiting[group])
        else:
            self.settle(group, active)
            matrix, size = self.whitened_gram[group], padded(active)
        return has_grown(self.eigenvalue.compare(matrix, size, share), share)

    def _write_overlaps(self, group: int, active: int) -> None:
        """WWᵀ for the whitened rows W. It has the eigenvalues of WᵀW, and is smaller."""
        rows, whitened, size = self.waiting[group], self.whitened, padded(active)
        clear(self.overlaps, padded(rows), rows)
        for j in range(rows):
            self.covariance.whiten(group, self.panel[group, j], active)
            fill_array(whitened[j, :size], 0.0)
            copy_array(self.covariance.whitened[:active], whitened[j])
            for i in range(j + 1):
                self.overlaps[i, j] = dot(whitened[i, :size], whitened[j])

    def settle(self, group: int, active: int) -> None:
        """Bring all the rows into `whitened_gram`."""
        self._fold(group, active)
        if self.raw_rows[group]:
            self._whiten_raw_gram(group, padded(active))
            self.whitened_rows[group] += self.raw_rows[group]
            self.raw_rows[group] = 0

    def commit(self, group: int, active: int) -> None:
        """Λ += ΔΛ."""
        size, gram = padded(active), self.whitened_gram[group]
        if self._has_few(group, active):
            for row in range(self.waiting[group]):
                self.covariance.add_row(group, self.panel[group, row], active)
        else:
            self.settle(group, active)
            self.update.merge(group, gram, size)
            clear(gram, size, size)
        self.earlier_rows[group] = self._rows(group)
        self.waiting[group] = self.whitened_rows[group] = self.root_size[group] = 0
        self.episodes[group] = 0.0

    def _rows(self, group: int) -> int:
        return self.waiting[group] + self.whitened_rows[group] + self.raw_rows[group]

    def is_raw_best(self, group: int, active: int, more_rows: int) -> bool:
        """Whether to sum ΔΛ raw. Whitening it later costs as much as twice its size in rows."""
        expected = max(self._rows(group) + more_rows, self.earlier_rows[group])
        size = padded(active)
        is_repaid = expected >= (size // 2 if self.is_sparse else 2 * size)
        return is_repaid and self.episodes[group] <= self.most_raw_episodes

    def add_gram(self, group: int, gram: Floats, size: int, rows: int) -> None:
        """Take in Σ xxᵀ of this many rows, from its upper triangle."""
        add_upper(self.raw_gram[group], gram, size)
        self.raw_rows[group] += rows
        self.episodes[group] += rows
        self._mirror_diagonal_packs(group)

    def add_whitened(self, group: int, rows: Floats, size: int) -> None:
        """Take in the rows of an upper triangular matrix, which were multiplied by R."""
        cube = (range(size), range(size), size)
        multiply(self.whitened_gram[group], 1.0, rows, rows, cube, _GRAM + LEFT_LOWER)
        self.whitened_rows[group] += size

    def _mirror_diagonal_packs(self, group: int) -> None:
        gram = self.raw_gram[group]
        for i in range(self.covariance.size):
            for j in range(pack_start(i), i):
                gram[i, j] = gram[j, i]

    def _fold(self, group: int, active: int) -> None:
        """Empty the panel into one of the Gram matrices."""
        rows, panel, size = self.waiting[group], self.panel[group], padded(active)
        if rows == 0:
            return
        if not self.is_raw_best(group, active, 0):
            self._copy_root(group, size)
            root, extent = self.root[group], (range(rows), range(size), size)
            multiply(self.whitened, 1.0, panel, root, extent, REPLACES + RIGHT_UPPER)
            gram = self.whitened_gram[group]
            multiply(
                gram, 1.0, self.whitened, self.whitened, (range(size), range(size), rows), _GRAM
            )
            self.whitened_rows[group] += rows
        else:
            add_outer_products(self.raw_gram[group], panel, rows, size, self.nonzeros)
            self.raw_rows[group] += rows
        self.waiting[group] = 0

    def _copy_root(self, group: int, size: int) -> None:
        self.covariance.write_root(group, range(self.root_size[group], size), self.root[group])
        self.root_size[group] = size

    def _whiten_raw_gram(self, group: int, size: int) -> None:
        """M += RᵀY + YᵀR, where Y = GR and ΔΛ = G + Gᵀ. Every factor is then triangular."""
        half, gram, product = self.raw_gram[group], self.whitened_gram[group], self.update.lower
        self._copy_root(group, size)
        root, cube = self.root[group], (range(size), range(size), size)
        for i in range(size):
            store(half, (i, pack_start(i)), load(half, (i, pack_start(i))) * 0.5)
        clear(product, size, size)
        multiply(product, 1.0, half, root, cube, OUT_UPPER + LEFT_UPPER + RIGHT_UPPER)
        multiply(gram, 1.0, root, product, cube, _GRAM + LEFT_LOWER)
        multiply(gram, 1.0, product, root, cube, _GRAM + LEFT_LOWER)
        clear(half, size, size)

    def _upper(self, grams: Floats) -> Stored:
        size = self.covariance.size
        return Stored(grams[:, :size, :size], (slice(None), np.tri(size, dtype=bool).T))

    def stored(self) -> Listing:
        yield "whitened_gram", self._upper(self.whitened_gram)

    def shortcuts(self) -> Listing:
        size = self.covariance.size
        yield "waiting", Stored(self.waiting, least=0, most=self.capacity - 1)
        is_waiting = np.arange(self.capacity) < self.waiting[:, None]
        yield "rows", Stored(self.panel[:, :, :size], is_waiting)
        for name in ("whitened_rows", "raw_rows", "earlier_rows", "episodes"):
            yield name, Stored(getattr(self, name), least=0)
        yield "whitened_gram", self._upper(self.whitened_gram)
        yield "raw_gram", self._upper(self.raw_gram)

    def restored(self) -> None:
        for group, gram in enumerate(self.whitened_gram):
            self._mirror_diagonal_packs(group)
            self.whitened_rows[group] = max(self.whitened_rows[group], gram.any())
