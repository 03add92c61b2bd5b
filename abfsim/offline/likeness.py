"""Testing whether a task's steps are alike, as a tied fit or agent assumes.

Each test compares every pair at every step with that pair's other steps, and allows for how many
such comparisons it makes.
"""

import numpy as np

from abfsim_kernels.arrays import Floats, Ints

_FALSE_ALARM, _ROUNDING = 1e-4, 1e-6
_KEYS_PER_ROW = 4  # up to which counting the keys is faster than sorting them


def outcomes_differ(pairs: Ints, steps: Ints, outcomes: Ints) -> bool:
    """Whether some pair's share of some outcome depends on the step, by G-tests.

    The two halves of the episode are compared too, which shows a slow trend sooner.
    """
    if not len(pairs):
        return False
    halves = 2 * steps > steps.max()
    return any(_shares_differ(pairs, times, outcomes) for times in (steps, halves))


def means_differ(pairs: Ints, steps: Ints, values: Floats) -> bool:
    """Whether some pair's mean depends on the step. A value is a reward, or a total's residual.

    A cell's variance is at least its pair's, since a few episodes may miss a rare reward.
    """
    pairs = _numbered(pairs)
    cells = _numbered(pairs, steps)
    centred = values - (np.bincount(pairs, values) / np.bincount(pairs))[pairs]
    variances = (np.bincount(pairs, centred**2) / np.bincount(pairs))[pairs]
    squares = np.maximum(np.bincount(cells, centred**2), np.bincount(cells, variances))
    squares += np.bincount(cells) * (_ROUNDING * np.abs(values).max()) ** 2
    return bool((np.bincount(cells, centred) ** 2 > 2 * _level(len(squares)) * squares).any())


def _shares_differ(pairs: Ints, times: Ints, outcomes: Ints) -> bool:
    from scipy.special import rel_entr

    cells = _numbered(_numbered(pairs, times), outcomes)
    both = np.bincount(cells)
    firsts = np.empty(len(both), int)
    firsts[cells] = np.arange(len(cells))  # any row of a cell stands for it
    pairs, times, outcomes = pairs[firsts], times[firsts], outcomes[firsts]
    groups = _numbered(pairs), _numbered(pairs, times), _numbered(pairs, outcomes)
    whole, then, alike = (np.bincount(group, both)[group] for group in groups)
    table = np.array([[both, then - both], [alike - both, whole - then - alike + both]])
    expected = table.sum(axis=0) * table.sum(axis=1, keepdims=True) / whole
    return bool(rel_entr(table, expected).sum(axis=(0, 1)).max() > _level(len(both)))


def _level(comparisons: int) -> float:
    """The log-likelihood ratio that chance alone all but never gives to any of so many."""
    return float(np.log(comparisons / _FALSE_ALARM))


def _keys(major: Ints, minor: Ints) -> Ints:
    minor = minor.astype(np.int64) - int(minor.min())
    return major * (minor.max() + 1) + minor


def _numbered(major: Ints, minor: Ints | None = None) -> Ints:
    """Numbers from 0 for the distinct values of one column, or of two."""
    keys = major if minor is None else _keys(major, minor)
    if keys.max() > _KEYS_PER_ROW * len(keys):
        return np.unique(keys, return_inverse=True)[1]
    return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
