"""What holding asks of a learner, and of the parts that keep its new data."""

from collections.abc import Callable
from typing import Any, Protocol

from ..arrays import Flags
from ..exchange.learner import Learner
from ..jit.parts import Part
from ..state import Stateful


class Holdable(Learner, Stateful, Protocol):
    rewards: Any
    dynamics: Any
    began_epoch: Flags  # whether the last plan drew fresh noise

    def improve(self, episodes: int) -> None:
        """The last plan was played this many times."""


class HeldEstimator(Part):
    """What an estimator has been shown since the last plan, which must not change that plan."""

    add: Callable[..., None]  # takes in more episodes, as a `Batch`
    add_sums: Callable[..., None]  # or as `BlockSums`; as `RewardSums` if it keeps rewards alone
    # tr(Λ⁻¹ΔΛ), with Λ as it was at the plan. For transitions it is the largest over the steps.
    movement: Callable[..., float]

    def settle(self) -> None:
        """Bring the new data into the one form that is stored."""

    def commit(self) -> None:
        """Bring the estimator up to date."""
