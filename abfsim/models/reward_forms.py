"""What a table's rewards depend on."""

from typing import Any

import numpy as np

from abfsim_kernels.arrays import Floats, Ints

from .outcomes import Outcomes

_FILES_DIGITS, _FLOATS_DIGITS = 1e-6, 1e-12


def fitting_forms(outcomes: Outcomes) -> list[str]:
    """The `reward_features` that fit every mean reward, the one with the fewest columns first.

    A form that has more columns than `pair` or `next-state` is left out if one of those fits.
    """
    _, states, actions = outcomes.shape
    width = 2 * states + 2
    keys, places = np.unique(
        outcomes.rows * width + outcomes.next_states % width, return_inverse=True
    )
    masses = np.bincount(places, outcomes.probabilities)
    rewards: Any = np.bincount(places, outcomes.probabilities / masses[places] * outcomes.rewards)
    layers = keys // (width * states * actions)
    pairs, arrivals = _numbered(keys // width), _numbered(layers * width + keys % width)
    tolerance = _rounding(rewards, float(np.ptp(outcomes.rewards)))
    fitting = {
        form: names.max() + 1
        for form, names in (("pair", pairs), ("next-state", arrivals))
        if _is_function_of(names, rewards, tolerance)
    }
    if fitting:
        return sorted(fitting, key=fitting.__getitem__)
    is_smaller = pairs.max() + arrivals.max() + 2 < len(keys)
    is_additive = is_smaller and _is_additive(pairs, arrivals, rewards, tolerance)
    return ["additive" if is_additive else "outcome"]


def _rounding(rewards: Floats, span: float) -> Floats:
    """How far each reward may be off. It follows the small ones, so that a huge one hides none."""
    sizes = np.abs(rewards)
    small = np.quantile(sizes[sizes > 0], 0.25) if sizes.any() else 0.0
    return np.clip(
        _FILES_DIGITS * (sizes + 10 * small), _FLOATS_DIGITS * span, _FILES_DIGITS * span
    )


def _numbered(keys: Ints) -> Ints:
    return np.unique(keys, return_inverse=True)[1]


def _is_function_of(keys: Ints, rewards: Floats, tolerance: Floats) -> bool:
    some = np.empty(keys.max() + 1)
    some[keys] = rewards
    return bool((np.abs(rewards - some[keys]) <= tolerance).all())


def _is_additive(pairs: Ints, arrivals: Ints, rewards: Floats, tolerance: Floats) -> bool:
    """Fix one term in each connected part of the table, and let the rewards give the others."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    arrivals = arrivals + pairs.max() + 1
    terms = np.full(arrivals.max() + 1, np.nan)
    links = coo_matrix((np.ones(len(pairs)), (pairs, arrivals)), (len(terms),) * 2)
    terms[np.unique(connected_components(links, directed=False)[1], return_index=True)[1]] = 0.0
    while np.isnan(terms).any():
        for known, other in ((pairs, arrivals), (arrivals, pairs)):
            is_next = np.isnan(terms[other]) & ~np.isnan(terms[known])
            terms[other[is_next]] = rewards[is_next] - terms[known[is_next]]
    return bool((np.abs(terms[pairs] + terms[arrivals] - rewards) <= tolerance).all())
