"""The data since a plan, which wait apart from the estimators."""

from collections.abc import Callable

from ..exchange.batch import Batch
from ..jit.parts import Part
from ..state import Listing


class HeldEstimator(Part):
    """What an estimator has been shown since the last plan, which must not change that plan."""

    add: Callable[..., None]  # takes in more episodes, as a `Batch`
    # Whether some Λ has grown by a given share in any direction, since the plan.
    has_grown: Callable[..., bool]

    def settle(self) -> None:
        """Bring the new data into the one form that is stored."""

    def commit(self) -> None:
        """Bring the estimator up to date."""


class NewData(HeldEstimator):
    """A `HeldEstimator` made of one for each of the two estimators."""

    def __init__(self, rewards: HeldEstimator, transitions: HeldEstimator) -> None:
        self.rewards, self.transitions = rewards, transitions

    def add(self, batch: Batch) -> None:
        self.rewards.add(batch)
        self.transitions.add(batch)

    def settle(self) -> None:
        self.rewards.settle()
        self.transitions.settle()

    def has_grown(self, share: float) -> bool:
        return self.transitions.has_grown(share) or self.rewards.has_grown(share)

    def commit(self) -> None:
        self.rewards.commit()
        self.transitions.commit()

    def stored(self) -> Listing:
        yield "rewards", self.rewards
        yield "transitions", self.transitions
