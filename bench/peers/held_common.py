"""What the NumPy and the JAX peers with held plans share."""

from typing import NamedTuple

import numpy as np

# One-hot eigenvalues reach `hold` exactly, and rounding must not decide whether that counts.
HOLD_MARGIN = 1e-9

# Beyond this many entries a table of all transitions misses the cache, and two draws cost less.
DIRECT_TABLE_ENTRIES = 2**18


class Plan(NamedTuple):
    """One policy and how long it was held, for replay in another implementation."""

    noise: np.ndarray  # [H, m, d]
    member_values: np.ndarray  # [m], unclipped, at the start state
    member: int
    policy: np.ndarray  # actions [H, S] for RE-LSVI, probabilities [H, A, S] for REPO
    gap: float  # the regret of one episode
    length: int


class Rollouts(NamedTuple):
    pairs: np.ndarray  # [H, n], each a * S + x
    states: np.ndarray  # [H, n]; where the last step leads is never needed
    totals: np.ndarray  # [n]


class AliasTable(NamedTuple):
    """Walker's tables. With y uniform on [0, width) and c = row * width + floor(y), a draw at
    step h is outcomes[h, 2c + (y >= cuts[h, c])]."""

    cuts: np.ndarray  # [H, rows * width]
    outcomes: np.ndarray  # [H, 2 * rows * width]


def ceilings(grams, growth):
    """Return for each Λ the C such that C - Λ - ΔΛ is positive definite until the largest
    eigenvalue of Λ⁻¹ΔΛ reaches `growth`. Cholesky tells that for less than an eigenvalue costs."""
    return tuple((1 + growth - HOLD_MARGIN) * gram for gram in grams)


def alias_table(probabilities):
    """Return the table of the distributions [H, rows, width]."""
    horizon, _, width = probabilities.shape
    mass = probabilities.reshape(-1, width) * width
    rows, is_open = np.arange(len(mass)), np.ones(mass.shape, bool)
    cuts, outcomes = np.empty(mass.shape), np.empty((*mass.shape, 2), np.int32)
    for _ in range(width):
        poor = np.where(is_open, mass, np.inf).argmin(axis=1)
        rich = np.where(is_open, mass, -np.inf).argmax(axis=1)
        cuts[rows, poor] = poor + mass[rows, poor]
        outcomes[rows, poor] = np.column_stack([poor, rich])
        mass[rows, rich] -= 1 - mass[rows, poor]
        is_open[rows, poor] = False
    return AliasTable(cuts.reshape(horizon, -1), outcomes.reshape(horizon, -1))


def transition_stages(pair_features, psi):
    """Return the widths and the tables of the draws that lead from a pair to the next state.

    Where features and ψ are distributions, a large model draws a feature and then a row of ψ.
    """
    horizon, dimension, n_states = psi.shape
    is_mixture = min(pair_features.min(), psi.min()) >= 0 and np.allclose(psi.sum(axis=2), 1)
    if is_mixture and horizon * len(pair_features) * n_states > DIRECT_TABLE_ENTRIES:
        return (dimension, n_states), (alias_table(pair_features[None]), alias_table(psi))
    return (n_states,), (alias_table(pair_features @ psi),)


def action_gaps(pair_features, psi, theta):
    """Return V* - Q*, [H, A * S]."""
    gaps, values = [], np.zeros(psi.shape[2])
    for step in reversed(range(len(theta))):
        q = (pair_features @ (theta[step] + psi[step] @ values)).reshape(-1, len(values))
        values = q.max(axis=0)
        gaps.append((values - q).ravel())
    return np.array(gaps[::-1])


def quadratic_features(pair_features):
    """Return [d (d + 1) / 2, A * S]: a matrix's upper triangle times these is every φᵀMφ."""
    i, j = np.triu_indices(pair_features.shape[1])
    return np.ascontiguousarray((pair_features[:, i] * pair_features[:, j] * (2 - (i == j))).T)
