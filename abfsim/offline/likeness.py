"""Testing whether a task's steps are alike, as a tied fit or agent assumes.

Each test compares every pair at every step with that pair's other steps, and allows for how many
such comparisons it makes.
"""

from typing import NamedTuple

import numpy as np

from abfsim_kernels.arrays import Flags, Floats, Ints

from .log import numbered

_FALSE_ALARM, _ROUNDING = 1e-4, 1e-6


class Tally(NamedTuple):
    """The distinct steps that were played, and how often."""

    pairs: Ints
    steps: Ints
    outcomes: Ints
    counts: Ints

    @classmethod
    def of(cls, pairs: Ints, steps: Ints, outcomes: Ints, counts: Ints | None = None) -> "Tally":
        keys, cells = numbered(_keys(_keys(pairs, steps), outcomes))
        firsts = np.empty(len(keys), int)
        firsts[cells] = np.arange(len(cells))  # any row of a cell stands for it
        return cls(pairs[firsts], steps[firsts], outcomes[firsts], np.bincount(cells, counts))

    def only(self, kept: Flags) -> "Tally":
        return Tally(*(column[kept] for column in self))


def outcomes_differ(tally: Tally) -> bool:
    """Whether some pair's share of some outcome depends on the step, by G-tests.

    The two halves of the episode are compared too, which shows a slow trend sooner.
    """
    if not len(tally.steps):
        return False
    pairs, steps, outcomes, counts = tally
    times = steps, 2 * steps > steps.max()
    return any(_shares_differ(Tally.of(pairs, own, outcomes, counts)) for own in times)


def means_differ(pairs: Ints, steps: Ints, values: Floats, least_variance: float = 0.0) -> bool:
    """Whether some pair's mean depends on the step. A value is a reward, or a total's residual.

    A cell's variance is at least its pair's, since a few episodes may miss a rare reward.
    """
    horizon = steps.max() + 1
    keys, cells = numbered(pairs * horizon + steps)
    _, owners = numbered(keys // horizon)
    counts, sums = np.bincount(cells), np.bincount(cells, values)
    visits = np.bincount(owners, counts)
    means = (np.bincount(owners, sums) / visits)[owners]
    squares = np.bincount(cells, (values - means[cells]) ** 2)
    variances = np.maximum(np.bincount(owners, squares) / visits, least_variance)
    squares = np.maximum(squares, counts * variances[owners])
    squares += counts * (_ROUNDING * np.abs(values).max()) ** 2
    return bool(((sums - counts * means) ** 2 > 2 * _level(len(squares)) * squares).any())


def _shares_differ(tally: Tally) -> bool:
    from scipy.special import rel_entr

    pairs, times, outcomes, both = tally
    groups = (numbered(keys)[1] for keys in (pairs, _keys(pairs, times), _keys(pairs, outcomes)))
    whole, then, alike = (np.bincount(group, both)[group] for group in groups)
    table = np.array([[both, then - both], [alike - both, whole - then - alike + both]])
    expected = table.sum(axis=0) * table.sum(axis=1, keepdims=True) / whole
    return bool(rel_entr(table, expected).sum(axis=(0, 1)).max() > _level(len(both)))


def _level(comparisons: int) -> float:
    """The log-likelihood ratio that chance alone all but never gives to any of so many."""
    return float(np.log(comparisons / _FALSE_ALARM))


def _keys(major: Ints, minor: Ints) -> Ints:
    least, most = int(minor.min()), int(minor.max())
    return major * (most - least + 1) + minor - least
