"""The basis in which a learner is shown features, which it assumes to have norms of at most 1."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from abfsim_kernels.arrays import Flags, Floats

from .. import checks

_NEAR_THE_OPTIMUM = math.sqrt(2)  # times its largest squared norm. A few rounds come this near.
_DIGITS = 13  # that survive the arithmetic. A direction that is smaller still is only rounding.


class Basis(NamedTuple):
    """The features that a learner sees, and the way between them and the user's."""

    features: Floats  # the learner's [S, A, d]
    matrix: Floats  # [d, d], such that they are the user's features @ matrix
    inverse: Floats  # [d, d], which leads back to the user's


FindBasis = Callable[[Floats, Flags], Basis]
"""From the user's features [S, A, d], and the actions on offer [H or 1, S, A]."""


def shrunk(features: Floats, offered: Flags) -> Basis:
    """The user's own basis, divided by the largest norm if that is above 1 beyond rounding."""
    largest = float(np.sqrt(np.einsum("sad,sad->sa", features, features).max()))
    checks.number("the largest norm of the features", largest)
    divisor = largest if largest > 1 + 1e-9 else 1.0
    identity = np.eye(features.shape[2])
    return Basis(features / divisor, identity / divisor, identity * divisor)


def whitened(features: Floats, offered: Flags) -> Basis:
    """Features whitened by a G-optimal design (Kiefer and Wolfowitz) over the pairs on offer.

    A linear function that is bounded by c then has a weight of norm about c√d at most, as the
    ridges assume of θ and of ψV. Any two bases of the same span give the same features up to a
    rotation, and one-hot features stay as they are.
    """
    rows, is_offered = features.reshape(-1, features.shape[2]), offered.any(axis=0).ravel()
    sizes = np.maximum(rows.max(axis=0), -rows.min(axis=0))
    sizes[sizes == 0] = 1.0
    rows = rows / sizes
    if not rows[is_offered].any():
        return shrunk(features, offered)
    with _blas().limit(limits=1):  # the rounding must not depend on the number of threads
        _, values, axes = np.linalg.svd(np.linalg.qr(rows[is_offered], "r"), full_matrices=False)
        is_kept = values > 10.0**-_DIGITS * values[0]
        # Two products keep the rounding of an ill-conditioned basis out of the other directions.
        first = axes[is_kept].T / values[is_kept]
        rows = rows @ first
        second = _design_root(rows[is_offered]) @ axes[is_kept]
        inverse = np.linalg.pinv(second) * values[is_kept] @ axes[is_kept] * sizes
        rows = (rows @ second).round(_DIGITS)
        return Basis(rows.reshape(features.shape), first @ second / sizes[:, None], inverse)


def _design_root(rows: Floats) -> Floats:
    """Σ^(−1/2) for Σ = Σ w φφᵀ, scaled to give the rows [n, r] norms of at most 1.

    Each round multiplies a row's weight w by ‖φ‖² in the norm of Σ⁻¹, over r. At the optimum no
    such square exceeds r.
    """
    weights, rank = np.full(len(rows), 1 / len(rows)), rows.shape[1]
    while True:
        values, axes = np.linalg.eigh(rows.T @ (weights[:, None] * rows))
        root = axes / np.sqrt(values) @ axes.T
        white = rows @ root
        squares = np.einsum("nr,nr->n", white, white)
        if squares.max() <= _NEAR_THE_OPTIMUM * rank:
            return root / math.sqrt(squares.max())
        weights *= squares / rank


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
