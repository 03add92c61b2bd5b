"""How the seeds of a run are distributed, and which of them have stalled."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abfsim_kernels.arrays import Floats

from .. import checks
from ..errors import InputError
from ..intervals import by_run
from ..storage.checkpoint import Checkpoint
from .recording import tail_start

_STALLED_TAIL = 0.1
# Under √K, an episode of the last half loses 0.55 of what one of the stretch before did.
_STILL_FALLING = 0.8
# Ten times the episodes have 10 times the regret if it is linear, and 3.2 times under √K.
_GROWTH_IN_A_DECADE = 5


def loss_between(run: Checkpoint, first: float, last: float, curve: str = "regret") -> float:
    """An episode's mean regret, between the recorded points at or below two episode counts."""
    points, regret = np.append(0, run.points), np.append(0.0, run.curves[curve])
    low, high = np.searchsorted(points, [first, last], side="right") - 1
    if high == low:
        return np.nan
    return float((regret[high] - regret[low]) / (points[high] - points[low]))


def reached(run: Checkpoint) -> int:
    return int(run.points[-1]) if len(run.points) else 0


def late_loss(run: Checkpoint) -> float:
    """Against each episode's own best policy, so that it is never negative."""
    curve = "dynamic_regret" if "dynamic_regret" in run.curves else "regret"
    return loss_between(run, tail_start(reached(run)), reached(run), curve)


def has_stalled(run: Checkpoint, yardstick: float) -> bool:
    """Whether a late episode loses over a tenth of the `yardstick`, and that no longer falls.

    A learner that tests an old belief late in the run looks the same for a while. So the regret
    must also have grown nearly in proportion to the episodes.
    """
    end = reached(run)
    is_losing = loss_between(run, tail_start(end), end) > _STALLED_TAIL * yardstick
    if "dynamic_regret" in run.curves:
        return is_losing and is_far_behind(run, yardstick)
    middle = end / 2 if end and run.points[0] <= end / 2 else tail_start(end)
    first = end / 20 if np.isfinite(loss_between(run, end / 20, middle)) else 0
    is_flat = loss_between(run, middle, end) > _STILL_FALLING * loss_between(run, first, middle)
    return is_flat and _has_grown(run) and is_losing


def is_far_behind(run: Checkpoint, yardstick: float) -> bool:
    """Whether the whole run lost that much. Where rewards change, regret comes in bursts."""
    return _has_grown(run) and loss_between(run, 0, reached(run)) > _STALLED_TAIL * yardstick


def _has_grown(run: Checkpoint) -> bool:
    regret = np.append(0.0, run.curves["regret"])
    earlier = regret[run.points.searchsorted(reached(run) / 10, "right")]
    return regret[-1] > _GROWTH_IN_A_DECADE * earlier


def fixed_loss(run: Checkpoint) -> float:
    """What the best fixed policy loses in a mean episode, against that episode's best."""
    if "dynamic_regret" not in run.curves:
        return 0.0
    return float(run.curves["dynamic_regret"][-1] - run.curves["regret"][-1]) / reached(run)


def quantiles_of(samples: Any, quantiles: ArrayLike) -> Floats:
    """Of [..., T] over its runs, as [quantiles, T]."""
    shares = checks.finite_array("quantiles", quantiles)
    if shares.ndim > 1 or ((shares < 0) | (shares > 1)).any():
        raise InputError(f"quantiles must lie in [0, 1], such as [0.5, 0.95], not {quantiles!r}")
    if not samples.size:
        return np.full((*shares.shape, samples.shape[-1]), np.nan)
    return np.quantile(by_run(samples), shares, axis=0)
