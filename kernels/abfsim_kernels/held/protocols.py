"""What holding asks of a learner, and of the parts that keep its new data."""

from typing import Any, Protocol

from ..arrays import Flags
from ..exchange.batch import Batch
from ..exchange.learner import Learner
from ..state import Stateful


class Holdable(Learner, Stateful, Protocol):
    rewards: Any
    dynamics: Any
    began_epoch: Flags  # whether the last plan drew fresh noise

    def improve(self, episodes: int) -> None:
        """The last plan was played this many times."""


class HeldEstimator(Stateful, Protocol):
    """What an estimator has been shown since the last plan, which must not change that plan."""

    def add(self, batch: Batch) -> None:
        """Take in more episodes."""

    def add_sums(self, sums: Any) -> None:
        """Take in more episodes as `BlockSums`, or as their `RewardSums` if it keeps rewards."""

    def movement(self) -> float:
        """tr(Λ⁻¹ΔΛ), with Λ as it was at the plan; for transitions the largest over the steps."""

    def settle(self) -> None:
        """Bring the new data into the one form that is stored."""

    def commit(self) -> None:
        """Bring the estimator up to date."""
