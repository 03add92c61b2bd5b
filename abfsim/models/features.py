"""Tables of features [S, A, d]."""

import numpy as np

from abfsim_kernels.arrays import Flags, Floats, Ints

from .. import checks, memory

_ROUNDED_CONSTANT = 3e-3  # how far features written with three digits may miss it


def one_hot_features(states: int, actions: int) -> Floats:
    """The features [S, A, S·A] of a tabular problem. Agents recognise them, and use counts.

    Examples
    --------
    >>> abfsim.one_hot_features(3, 2).shape
    (3, 2, 6)
    """
    pairs = checks.whole_number("states", states) * checks.whole_number("actions", actions)
    memory.require(8 * pairs**2, f"one-hot features for {pairs:,} pairs", "Use fewer states.")
    return np.eye(pairs).reshape(int(states), int(actions), pairs)


def is_one_hot(features: Floats) -> bool:
    rows = features.reshape(-1, features.shape[2])
    is_square = len(rows) == rows.shape[1]
    return is_square and np.count_nonzero(rows) == len(rows) and bool((rows.diagonal() == 1).all())


def distinct_rows(array: Floats) -> tuple[Ints, Ints]:
    """The first index of each distinct `array[i]`, ascending, and each i's place among them."""
    rows = array.reshape(len(array), -1)
    # Sorting one projection is far faster than sorting rows. A collision is caught below.
    projection = np.einsum("ij,j->i", rows, np.random.default_rng(0).uniform(1, 2, rows.shape[1]))
    _, firsts, classes = np.unique(projection, return_index=True, return_inverse=True)
    chunk = max(1, 2**20 // rows.shape[1])
    if len(firsts) < len(rows):
        for first in range(0, len(rows), chunk):
            if (rows[firsts[classes[first : first + chunk]]] != rows[first : first + chunk]).any():
                _, firsts, classes = np.unique(rows, axis=0, return_index=True, return_inverse=True)
                break
    order = np.argsort(firsts)
    return firsts[order], np.argsort(order)[classes.ravel()]


def constant_direction(features: Floats) -> Floats:
    """The u with φᵀu = 1 everywhere, which every linear MDP has; else the nearest to it."""
    rows = features.reshape(-1, features.shape[-1])
    return np.linalg.lstsq(rows, np.ones(len(rows)), rcond=None)[0]


def spans_constant(features: Floats, offered: Flags) -> bool:
    """Whether some φᵀu is 1 at every pair on offer."""
    rows = features[offered.any(axis=0)]
    return not misses_constant(rows @ constant_direction(rows)).any()


def misses_constant(products: Floats) -> Flags:
    return np.abs(products - 1) > _ROUNDED_CONSTANT


def perturbed(features: Floats, size: float) -> Floats:
    """Each φ(x, a) moved by `size` in a fixed random direction: a misspecified feature map."""
    directions = np.random.default_rng(0).standard_normal(features.shape)
    return features + size * directions / np.linalg.norm(directions, axis=2, keepdims=True)
