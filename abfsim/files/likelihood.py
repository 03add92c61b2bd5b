"""How well some values follow a simple rule, where the rule is not known.

The measure is the surprise: −ln of the values' chance, in the mean over many rules. Odds are
logarithms here, so those of one reading of a log against another are a difference of surprises.
"""

import numpy as np

from abfsim_kernels.arrays import Flags, Floats, Ints

SURE = 10.0
"""The odds, about 22,000 to 1, beyond which a reading is taken without asking."""

RARE = np.log(10)
"""The odds against a habit that about one program in ten has."""

# The total weights of Dirichlet priors, from nearly certain outcomes to nearly uniform ones.
_WEIGHTS = 4.0 ** np.arange(-3, 5)[:, None]


def surprise(values: Ints | Flags, count: int, causes: Ints | None = None) -> float:
    """The surprise of n values, each from a choice of `count`.

    Each row of `causes`, of shape (rules, n), is a guess at which values share a distribution.
    """
    chances = []
    for groups in [np.zeros(len(values), int)] if causes is None else causes:
        cells = groups * (values.max(initial=0) + 1) + values
        chances.append(_rising(cells, _WEIGHTS / count) - _rising(groups, _WEIGHTS))
    return float(np.log(np.size(chances)) - np.logaddexp.reduce(chances, axis=None))


def _rising(keys: Ints, weights: Floats) -> Floats:
    """For each weight w, the sum of ln(w (w + 1) … (w + n − 1)) over the counts n of the keys."""
    at_least = np.bincount(np.unique(keys, return_counts=True)[1])[:0:-1].cumsum()[::-1]
    return np.log(weights + np.arange(len(at_least))) @ at_least
