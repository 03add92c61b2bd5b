"""Slopes of the worst-case regret on logarithmic axes, and their uncertainty.

Regrets are given as [gap, size, instance, seed].
"""

import math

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


def resampled_worst_cases(regrets: Floats) -> Floats:
    """[sample, size]. Seeds and instances are drawn apart, as each seed plays every instance."""
    rng, (instances, seeds) = np.random.default_rng(0), regrets.shape[2:]
    by_seed, by_instance = (
        rng.integers(count, size=(_BOOTSTRAP_SAMPLES, count)) for count in (seeds, instances)
    )
    return np.array(
        [
            worst_case(regrets[:, :, own_instances[:, None], own_seeds])
            for own_instances, own_seeds in zip(by_instance, by_seed, strict=True)
        ]
    )


def interval(estimate: Floats, samples: Floats, instances: int, seeds: int) -> Floats:
    """The two ends of a 95% interval, from bootstrap samples along the first axis.

    A bootstrap of a few instances is too narrow, so it is widened as Student's t is.
    """
    from scipy.special import ndtri, stdtrit

    if instances == seeds == 1:
        return np.full((2, *np.shape(estimate)), np.nan)
    ends = np.percentile(samples, [2.5, 97.5], axis=0)
    if instances == 1:
        return ends
    widening = math.sqrt(instances / (instances - 1)) * stdtrit(instances - 1, 0.975) / ndtri(0.975)
    return estimate + widening * (ends - estimate)
