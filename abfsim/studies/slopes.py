"""Slopes of the worst-case regret on logarithmic axes, and their uncertainty.

Regrets are given as [gap, size, instance, seed].
"""

import math
from collections.abc import Callable

import numpy as np

from abfsim_kernels.arrays import Floats, Ints

_BOOTSTRAP_SAMPLES = 2000


def worst_case(regrets: Floats) -> Floats:
    """At each size, the largest mean over the gaps."""
    return regrets.mean(axis=(2, 3)).max(axis=0)


def slope(sizes: Ints, curves: Floats) -> Floats:
    """By least squares, along the last axis. It is NaN for a curve that touches 0."""
    centred = np.log(sizes) - np.log(sizes).mean()
    fitted = np.log(np.where(curves > 0, curves, np.nan)) @ centred / (centred @ centred)
    return fitted.round(12) + 0.0  # a flat curve would show as -0.000


def local_slopes(sizes: Ints, curve: Floats, reach: int) -> Floats:
    """At each size, the slope over its neighbours and all sizes within a factor `reach`."""
    places = np.arange(len(sizes))
    is_near = np.maximum.outer(sizes, sizes) <= reach * np.minimum.outer(sizes, sizes)
    is_near |= np.abs(places - places[:, None]) == 1
    return np.array([slope(sizes[near], curve[near]) for near in is_near])


def interval(regrets: Floats, statistic: Callable[[Floats], Floats]) -> Floats:
    """The two ends of a 95% interval for a statistic of the worst case, which takes [..., size].

    Instances and seeds each get a bootstrap. One of a few draws is too narrow, so it is widened
    as Student's t is. The two then add up as independent errors do.
    """
    from scipy.special import ndtri, stdtrit

    estimate, rng, reaches = statistic(worst_case(regrets)), np.random.default_rng(0), []
    for axis, other in ((2, 3), (3, 2)):
        if (count := regrets.shape[axis]) > 1:
            shares = rng.multinomial(count, [1 / count] * count, _BOOTSTRAP_SAMPLES) / count
            samples = statistic((regrets.mean(axis=other) @ shares.T).max(axis=0).T)
            low, high = np.percentile(samples, [2.5, 97.5], axis=0)
            widening = math.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.975) / ndtri(0.975)
            reaches.append(widening * np.maximum([estimate - low, high - estimate], 0))
    if not reaches:
        return np.full((2, *np.shape(estimate)), np.nan)
    below, above = np.linalg.norm(reaches, axis=0)
    return np.array([estimate - below, estimate + above])
