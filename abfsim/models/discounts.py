"""Discounts. A discount γ is a chance of 1 − γ that the episode ends after each step."""

import math

import numpy as np

from .. import checks
from ..errors import InputError, note
from .model import Model

NAMES = ("discount", "discount_factor", "gamma")
"""What files and environments call it."""

_SHARE_LEFT_OUT = 1e-3
_NEGLIGIBLE = 1e-15


def checked_discount(discount: object) -> float:
    return 1.0 if discount is None else checks.number("discount", discount, 0, 1)


def enough_steps(model: Model, time_limit: int) -> int:
    """A horizon beyond which under a thousandth of a stationary model's value lies.

    That holds for the weights γ^h, and for V* at the start, which a far reward can make up alone.
    """
    fewest, most = (_steps_until(model.discount, share) for share in (_SHARE_LEFT_OUT, _NEGLIGIBLE))
    if fewest > time_limit == checks.MOST_STEPS:
        raise InputError(
            f"discount={model.discount} needs {fewest:,} steps, and the limit is {time_limit:,}. "
            "Give a horizon"
        )
    values, at_start = np.zeros(model.states), []
    for _ in range(min(most, time_limit)):
        values = np.where(model.offered[0], model.action_values(0, values), -np.inf).max(axis=1)
        at_start.append(model.at_start(values))
    allowed = _SHARE_LEFT_OUT * abs(at_start[-1]) + 1e3 * _NEGLIGIBLE * np.abs(values).max()
    too_short = np.flatnonzero(np.abs(np.array(at_start) - at_start[-1]) > allowed) + 1
    steps = min(max(fewest, int(too_short.max(initial=0)) + 1), time_limit)
    reason = f"under a thousandth of the value lies beyond it at discount={model.discount}"
    note(
        f"{model.name} was given the horizon {steps}: "
        f"{'its time limit' if steps == time_limit else reason}. Choose another with horizon="
    )
    return steps


def _steps_until(discount: float, share: float) -> int:
    """The least H with γ^H below this share."""
    return math.floor(math.log(share) / math.log(discount) + 1e-9) + 1 if discount else 1
