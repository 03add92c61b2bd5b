"""Slopes of the worst-case regret on logarithmic axes, and their uncertainty.

Regrets are given as [gap, size, instance, seed].
"""

import math
from collections.abc import Callable

import numpy as np

from abfsim_kernels.arrays import Floats, Ints

_BOOTSTRAP_SAMPLES = 2000


def by_gap(regrets: Floats, quantile: float | None) -> Floats:
    """The mean or a quantile over the seeds, in the mean over the instances [gap, size]."""
    return _over_seeds(regrets, quantile).mean(axis=2)


def _over_seeds(regrets: Floats, quantile: float | None) -> Floats:
    return regrets.mean(axis=3) if quantile is None else np.quantile(regrets, quantile, axis=3)


def resampled_worst_cases(regrets: Floats, quantile: float | None) -> list[tuple[int, Floats]]:
    """For the instances and for the seeds, if several: their number, and [samples, size]."""
    rng, found = np.random.default_rng(0), []
    for axis in (2, 3):
        if (count := regrets.shape[axis]) == 1:
            continue
        draws = rng.multinomial(count, [1 / count] * count, _BOOTSTRAP_SAMPLES)
        if axis == 3 and quantile is not None:
            samples = (by_gap(regrets.repeat(times, axis=3), quantile) for times in draws)
            found.append((count, np.array([sample.max(axis=0) for sample in samples])))
        else:
            kept = _over_seeds(regrets, quantile) if axis == 2 else regrets.mean(axis=2)
            found.append((count, (kept @ draws.T / count).max(axis=0).T))
    return found


def slope(sizes: Ints, curves: Floats) -> Floats:
    """By least squares, along the last axis. It is NaN for a curve that touches 0."""
    if len(sizes) < 2:
        return np.full(curves.shape[:-1], np.nan)
    centred = np.log(sizes) - np.log(sizes).mean()
    fitted = np.log(np.where(curves > 0, curves, np.nan)) @ centred / (centred @ centred)
    return fitted.round(12) + 0.0  # a flat curve would show as -0.000


def local_slopes(sizes: Ints, curve: Floats, reach: int) -> Floats:
    """At each size, the slope over its neighbours and all sizes within a factor `reach`."""
    places = np.arange(len(sizes))
    is_near = np.maximum.outer(sizes, sizes) <= reach * np.minimum.outer(sizes, sizes)
    is_near |= np.abs(places - places[:, None]) == 1
    return np.array([slope(sizes[near], curve[near]) for near in is_near])


def interval(
    worst: Floats, resampled: list[tuple[int, Floats]], statistic: Callable[[Floats], Floats]
) -> Floats:
    """The two ends of a 95% interval for a statistic of the worst case, which takes [..., size].

    Instances and seeds each get a bootstrap. One of a few draws is too narrow, so it is widened
    as Student's t is. The two then add up as independent errors do.
    """
    from scipy.special import ndtri, stdtrit

    estimate, reaches = statistic(worst), []
    for count, samples in resampled:
        low, high = np.percentile(statistic(samples), [2.5, 97.5], axis=0)
        widening = math.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.975) / ndtri(0.975)
        reaches.append(widening * np.maximum([estimate - low, high - estimate], 0))
    if not reaches:
        return np.full((2, *np.shape(estimate)), np.nan)
    below, above = np.linalg.norm(reaches, axis=0)
    return np.array([estimate - below, estimate + above])
