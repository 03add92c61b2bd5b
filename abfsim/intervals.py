"""Confidence intervals over seeds and instances."""

from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats


def by_run(samples: Floats) -> Floats:
    """[..., T] as [runs, T], without the runs that a pool lacks."""
    rows = samples.reshape(-1, samples.shape[-1]) if samples.size else np.empty((0, 0))
    return np.ma.compress_rows(rows) if np.ma.is_masked(rows) else np.asarray(rows)


def mean_and_margin(samples: Floats, tail: float = 0.025) -> tuple[Any, Any]:
    """The mean of [instances, seeds, ...], and half its 95% t-interval (NaN for a single run).

    `tail` is the chance that each end leaves out. Where some runs are masked, both are taken over
    the instances' own means.
    """
    if np.ma.is_masked(samples):
        by_instance: Any = samples.mean(axis=1)
        has_runs = by_instance.reshape(len(samples), -1).count(axis=1) > 0
        return mean_and_margin(by_instance.data[has_runs, None], tail)
    samples = np.asarray(samples)
    runs = samples.reshape(samples.shape[0] * samples.shape[1], *samples.shape[2:])
    if len(runs) < 2:
        unknown = np.full(runs.shape[1:], np.nan)
        return (runs[0] if len(runs) else unknown), unknown
    from scipy.special import stdtrit

    unit = 2.0 ** np.frexp(np.abs(runs).max(axis=0))[1]  # the squares must not overflow
    if 1 in samples.shape[:2]:
        variance, freedom = _variance_of_mean(runs / unit), len(runs) - 1
    else:
        variance, freedom = _crossed_variance(samples / unit)
    return runs.mean(axis=0), stdtrit(freedom, 1 - tail) * unit * np.sqrt(variance)


def share_interval(count: int, runs: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval for a probability, from `count` of so many `runs`."""
    from scipy.special import betaincinv

    low = betaincinv(count, runs - count + 1, 0.025) if count else 0.0
    return float(low), float(betaincinv(count + 1, runs - count, 0.975) if count < runs else 1.0)


def _variance_of_mean(samples: Floats) -> Any:
    return samples.var(axis=0, ddof=1) / len(samples)


def _crossed_variance(samples: Floats) -> tuple[Any, Any]:
    """The variance of the mean by a two-way analysis, with Satterthwaite's degrees of freedom.

    All instances run the same seeds. So a seed's luck is common to them, and the spread of their
    means does not show it.
    """
    instances, seeds = samples.shape[:2]
    by_instance, by_seed = samples.mean(axis=1), samples.mean(axis=0)
    residuals = samples - by_instance[:, None] - by_seed + by_seed.mean(axis=0)
    chance = (residuals**2).sum(axis=(0, 1)) / (instances * (instances - 1) * seeds * (seeds - 1))
    luck = np.maximum(_variance_of_mean(by_seed) - chance, 0.0)
    variance = _variance_of_mean(by_instance) + luck
    share = luck / np.where(variance > 0, variance, 1.0)
    return variance, 1 / ((1 - share) ** 2 / (instances - 1) + share**2 / (seeds - 1))
