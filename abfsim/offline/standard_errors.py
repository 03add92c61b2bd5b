"""Which rewards a log identifies, and how well."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse import spmatrix

from abfsim_kernels.arrays import Floats

from .estimators import Regression, gram_matrix

# With the columns of the design scaled to norm 1: a squared distance from the span of the others
# that counts as 0, and the same for a reward's features.
_DEPENDENT_COLUMN, _WITHIN_SPAN = 1e-10, 1e-10
_CHUNK = 2**20


@dataclass(frozen=True)
class Span:
    """Of the rows of a design X. The columns of X·`whitener` are orthonormal, and X·`null` is 0."""

    scales: Floats
    whitener: Floats
    null: Floats

    @classmethod
    def of(cls, gram: Floats) -> "Span":
        """By Cholesky's method with pivots, which stops at the rank."""
        scales = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        scaled = gram * np.outer(scales, scales)
        factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(scaled, tol=_DEPENDENT_COLUMN)
        kept, others = np.split(pivots - 1, [rank])
        whitener, null = np.zeros((len(gram), rank)), np.zeros((len(gram), len(others)))
        whitener[kept] = scipy.linalg.solve_triangular(factor[:rank, :rank], np.eye(rank))
        null[kept], null[others] = -whitener[kept] @ factor[:rank, rank:], np.eye(len(others))
        return cls(scales, scales[:, None] * whitener, scales[:, None] * null)

    def holds(self, rows: spmatrix) -> Any:
        squares = rows.power(2) @ self.scales**2
        return (squares > 0) & (_squared_norms(rows, self.null) <= _WITHIN_SPAN * squares)


def _squared_norms(rows: spmatrix, matrix: Floats) -> Floats:
    """Of each row of rows · matrix, which may be too large to hold."""
    size = _CHUNK // (matrix.shape[1] + 1) + 1
    chunks = (rows[first : first + size] @ matrix for first in range(0, rows.shape[0], size))
    return np.concatenate([np.einsum("ij,ij->i", chunk, chunk) for chunk in chunks])


def standard_errors(regression: Regression, estimates: Floats) -> Floats:
    """Of the `estimates` of its targets. ∞ where θ can move a reward, and change no total.

    The variance is that of least squares, in the sandwich form, since totals differ in their
    noise. What the ridge moved an estimate away from least squares counts as error too.
    """
    visits, embedding, totals = regression.visits, regression.embedding, regression.totals
    span = Span.of(gram_matrix(visits, embedding))
    errors, is_identified = np.full(estimates.size, np.inf), span.holds(regression.targets)
    freedom = len(totals) - span.whitener.shape[1]
    if freedom == 0 or not is_identified.any():
        return errors.reshape(estimates.shape)
    whitened, targets = embedding @ span.whitener, regression.targets[is_identified] @ span.whitener
    fitted = whitened.T @ (visits.T @ totals)
    squares = (totals - visits @ (whitened @ fitted)) ** 2
    # A row with leverage hides its own noise from its residual, so the mean noise stands in.
    noise = squares + _squared_norms(visits, whitened) * squares.sum() / freedom
    covariance = whitened.T @ ((visits.T @ scipy.sparse.diags(noise) @ visits) @ whitened)
    variances = np.maximum(np.einsum("ij,ij->i", targets @ covariance, targets), 0.0)
    variances += (targets @ fitted - estimates.ravel()[is_identified]) ** 2
    errors[is_identified] = np.sqrt(variances + regression.target_variances[is_identified])
    return errors.reshape(estimates.shape)


def with_misfit(errors: Floats, differences: Floats, larger_errors: Floats) -> Floats:
    """Errors that allow for a form of the rewards that is too small, though no test showed it.

    The difference from a larger form's estimate counts as bias, wherever that form identifies the
    reward. Taking off what chance explains would hide just the biases that escape the test.
    """
    return np.hypot(errors, np.where(np.isfinite(larger_errors), differences, 0.0))
