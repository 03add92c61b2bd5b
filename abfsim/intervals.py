"""Confidence intervals over seeds."""

from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats


def mean_and_margin(samples: Floats) -> tuple[Any, Any]:
    """The mean along the first axis, and half its 95% t-interval (NaN for a single seed)."""
    if len(samples) < 2:
        unknown = np.full(samples.shape[1:], np.nan)
        return (samples[0] if len(samples) else unknown), unknown
    from scipy.special import stdtrit

    unit = 2.0 ** np.frexp(np.abs(samples).max(axis=0))[1]  # the squares must not overflow
    error = unit * (samples / unit).std(axis=0, ddof=1) / np.sqrt(len(samples))
    return samples.mean(axis=0), stdtrit(len(samples) - 1, 0.975) * error
