"""The online learners' two regressions, fitted to a whole log at once.

With all the rows at hand, sparse products and one factorisation beat any number of rank-one
updates. `features` is [S·A, d], or None for one-hot ones; a *group* is a step, or all if tied.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import spmatrix

from abfsim_kernels.arrays import Floats, Ints
from abfsim_kernels.exchange.episode import UNKNOWN

from .. import memory
from .log import numbered

# A sparse product costs about this many dense multiply-adds for each of its own. It costs far more
# where the cells outnumber the columns, since its result is then huge before it is embedded.
_SPARSE_COST, _WIDE_SPARSE_COST = 60, 1500
_DENSE_CHUNK = 2**20


class Regression(NamedTuple):
    """totals ≈ visits · embedding · θ, and the rewards are targets · θ. Matrices are sparse."""

    visits: spmatrix
    embedding: spmatrix
    totals: Floats
    targets: spmatrix  # [groups · S·A, columns]; a row is 0 where the log says nothing of that pair
    target_variances: Floats  # of the rewards, from targets that are themselves estimated


def selection(rows: Ints, count: int) -> spmatrix:
    """The matrix that puts the rows of another at these places among `count`."""
    entries = (np.ones(len(rows)), (rows, np.arange(len(rows))))
    return scipy.sparse.csr_matrix(entries, (count, len(rows)))


def _inverse(gram: Floats, ridge: float) -> Floats:
    gram[np.diag_indices_from(gram)] += ridge
    return np.linalg.inv(gram)  # SciPy's would wake a second pool of BLAS threads


def _meetings(visits: spmatrix) -> spmatrix:
    """visitsᵀ visits: how often each two cells occur in one episode."""
    (episodes, cells), lengths = visits.shape, np.diff(visits.indptr)
    longest, width = int(lengths.max()), cells + 1
    if width**2 > visits.nnz or episodes * longest > 2 * visits.nnz:
        return visits.T @ visits
    # With few cells, counting in place is three times faster than a general sparse product.
    grid = np.full((episodes, longest), cells)
    grid[np.arange(longest) < lengths[:, None]] = visits.indices
    counts, chunk = np.zeros(width**2, np.int64), max(width**2, 2**15)
    for first in range(0, episodes, chunk):
        by_step = grid[first : first + chunk].T.copy()
        for step in range(1, longest):
            counts += np.bincount(
                (by_step[step] * width + by_step[:step]).ravel(), minlength=width**2
            )
    ordered = counts.reshape(width, width)[:cells, :cells]
    singles = np.diag(np.bincount(visits.indices, minlength=cells))
    return scipy.sparse.csr_matrix(ordered + ordered.T + singles, dtype=float)


def gram_matrix(visits: spmatrix, embedding: spmatrix) -> Floats:
    """(visits · embedding)ᵀ (visits · embedding), by the cheaper route."""
    episodes, size = visits.shape[0], embedding.shape[1]
    memory.require(
        32 * size**2,
        f"a reward regression on {size:,} coordinates",
        "If the steps are alike, use tied=true; or give features.",
    )
    lengths = np.diff(visits.indptr).astype(float)
    is_narrow = visits.shape[1] <= 4 * size
    product_cost = _SPARSE_COST if is_narrow else _WIDE_SPARSE_COST
    if product_cost * (lengths @ lengths) < episodes * size**2:
        return (embedding.T @ _meetings(visits) @ embedding).toarray()
    gram, rows = np.zeros((visits.shape[1] if is_narrow else size,) * 2), _DENSE_CHUNK // size + 1
    for first in range(0, episodes, rows):
        chunk = visits[first : first + rows]
        dense = (chunk if is_narrow else chunk @ embedding).toarray()
        gram += dense.T @ dense
    return np.asarray(embedding.T @ (embedding.T @ gram).T) if is_narrow else gram


def ridge_fit(visits: spmatrix, embedding: spmatrix, totals: Floats, ridge: float) -> Floats:
    """θ̂, where each episode's row is its visits times the embedding."""
    gram = gram_matrix(visits, embedding)
    gram[np.diag_indices_from(gram)] += ridge
    return np.linalg.solve(gram, embedding.T @ (visits.T @ totals))


def covariance(visits: Floats, features: Floats | None, ridge: float) -> tuple[Floats, Floats]:
    """Λ⁻¹ of one group's `visits`, or its diagonal if one-hot, and each ‖φ‖ [S·A] in its norm."""
    if features is None:
        return 1 / (visits + ridge), 1 / np.sqrt(visits + ridge)
    inverse = _inverse(features.T @ (visits[:, None] * features), ridge)
    return inverse, np.sqrt(np.maximum(((features @ inverse) * features).sum(axis=1), 0.0))


def visit_matrix(columns: Ints, lengths: Ints, width: int) -> spmatrix:
    """A row for each episode, with an entry for each of its steps."""
    starts = np.append(0, np.cumsum(lengths))
    return scipy.sparse.csr_matrix((np.ones(len(columns)), columns, starts), (len(lengths), width))


def fit_rewards(
    cells: Ints,
    lengths: Ints,
    totals: Floats,
    shape: tuple[int, int],
    features: Floats | None,
    ridge: float,
) -> tuple[Floats, Regression]:
    """θ̂ [groups, d], and what was fitted.

    `cells` holds group · S·A + pair for each step of the log, and `shape` is (groups, S·A).
    """
    groups, pairs = shape
    used, columns = numbered(cells)
    visits, exact = visit_matrix(columns, lengths, len(used)), np.zeros(groups * pairs)
    if features is None:  # pairs that were never played stay out of the matrix
        embedding = scipy.sparse.identity(len(used), format="csr")
        theta = np.zeros(groups * pairs)
        theta[used] = ridge_fit(visits, embedding, totals, ridge)
        regression = Regression(visits, embedding, totals, selection(used, len(exact)), exact)
        return theta.reshape(shape), regression
    dim = features.shape[1]
    by_group = np.split(used % pairs, np.searchsorted(used, np.arange(1, groups) * pairs))
    blocks = [scipy.sparse.csr_matrix(features[played]) for played in by_group]
    embedding = scipy.sparse.block_diag(blocks, format="csr")
    targets = scipy.sparse.block_diag([scipy.sparse.csr_matrix(features)] * groups, format="csr")
    regression = Regression(visits, embedding, totals, targets, exact)
    return ridge_fit(visits, embedding, totals, ridge).reshape(groups, dim), regression


def transition_counts(
    cells: Ints, arrivals: Ints, size: int, states: int
) -> tuple[spmatrix, Floats]:
    """Counts [cells, S + 1], whose last column is the end, and each cell's visits.

    A step that was cut off did not end its episode. If its next state is unknown, it is shared
    among those of the cell's other steps, since leaving it out would make an end look likelier.
    """
    visits, weights = np.bincount(cells, minlength=size), np.ones(len(cells))
    if (is_lost := arrivals == UNKNOWN).any():
        lost, going_on = (np.bincount(cells[m], minlength=size) for m in (is_lost, arrivals >= 0))
        weights = np.where(arrivals < 0, ~is_lost, (1 + lost / np.maximum(going_on, 1))[cells])
        visits[visits == lost] = 0
    columns, width = np.where(arrivals < 0, states, arrivals), states + 1
    if size * width <= len(cells):
        counts = np.bincount(cells * width + columns, weights, size * width).reshape(size, width)
    else:
        counts = scipy.sparse.csr_matrix((weights, (cells, columns)), (size, width))
    return counts, visits.astype(float)


class TransitionFit:
    """ψ̂_h and Λ_h from the counts [S·A, S + 1] of one group, whose last column is the ending."""

    def __init__(
        self, counts: spmatrix, visits: Floats, features: Floats | None, ridge: float
    ) -> None:
        self._counts, self._features = counts, features
        self._inverse, self.uncertainty = covariance(visits, features, ridge)

    def mean(self, values: Floats) -> float:
        """The mean of V over the next states in the log."""
        return float((self._counts @ values).sum() / max(self._counts.sum(), 1))

    def expected(self, values: Floats) -> Floats:
        """φᵀψ̂V [S·A]."""
        sums = self._counts @ values
        if self._features is None:
            return self._inverse * sums
        return self._features @ (self._inverse @ (self._features.T @ sums))
