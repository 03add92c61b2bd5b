"""More room for an agent that gives each outcome a reward of its own.

It cannot know how many outcomes there are, and the kernels never allocate. So a learner that is
nearly full is replaced by one with more columns, in which the new ones are still unused.
"""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from abfsim_kernels.estimators.outcome_dynamics import OUTCOME
from abfsim_kernels.state import SHORTCUTS, export_state, import_state

from ..errors import placed
from .driver import Driver


def make_room(driver: Driver, steps: int) -> None:
    """Make sure that each of so many steps could have a new outcome."""
    dynamics = driver.learner.dynamics
    used = max(dynamics.columns_used.tolist())
    needed = min(used + (steps if dynamics.groups == 1 else 1), dynamics.capacity)
    if dynamics.form != OUTCOME or needed <= dynamics.dim:
        return
    assert driver.blueprint
    larger = copy.copy(driver)
    larger.options = replace(driver.options, max_outcomes=2 * int(needed - dynamics.pairs))
    with placed("this agent has met too many outcomes for reward_features=outcome"):
        larger.build(None, driver.blueprint.known.offered)
    old, fresh = (export_state(learner=own.learner) for own in (driver, larger))
    state = {
        name: _widened(name, old[name], fresh[name], driver.learner.rewards, larger.learner.rewards)
        for name in old
        if not name.startswith(SHORTCUTS)
    }
    import_state(state, driver.episodes, learner=larger.learner)
    vars(driver).update(vars(larger))


def _widened(name: str, old: Any, fresh: Any, small: Any, large: Any) -> Any:
    """An array of the `small` regression's learner, with the `large` one's unused columns last."""
    if old.shape == fresh.shape or not fresh.size:
        return old
    if name.endswith(".order"):
        steps, columns = np.divmod(old, small.dim)
        used = np.split(steps * large.dim + columns, small.group_starts[1:-1])
        groups = zip(used, np.split(fresh, large.group_starts[1:-1]), strict=True)
        return np.concatenate([np.append(own, np.setdiff1d(every, own)) for own, every in groups])
    widened = fresh.copy()
    if name.endswith(".whitened_gram"):  # upper triangles, row by row
        _, columns = np.triu_indices(math.isqrt(2 * fresh.shape[1]))
        widened[:, columns < small.covariance.size] = old
    else:  # a 0 leaves what is fresh: the prior on the diagonal, beyond a short segment's size
        corner = widened[tuple(map(slice, old.shape))]
        np.copyto(corner, old, where=old != 0)
    return widened
