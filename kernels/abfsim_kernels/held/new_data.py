"""The rewards and the transitions since a plan, together."""

from ..exchange.batch import Batch
from ..exchange.sums import BlockSums
from ..state import Listing
from .protocols import HeldEstimator


class NewData(HeldEstimator):
    """A `HeldEstimator` made of one for each of the two estimators."""

    def __init__(self, rewards: HeldEstimator, transitions: HeldEstimator) -> None:
        self.rewards, self.transitions = rewards, transitions

    def add(self, batch: Batch) -> None:
        self.rewards.add(batch)
        self.transitions.add(batch)

    def add_sums(self, sums: BlockSums) -> None:
        self.rewards.add_sums(sums.rewards)
        self.transitions.add_sums(sums)

    def settle(self) -> None:
        self.rewards.settle()
        self.transitions.settle()

    def movement(self) -> float:
        return max(self.rewards.movement(), self.transitions.movement())

    def commit(self) -> None:
        self.rewards.commit()
        self.transitions.commit()

    def stored(self) -> Listing:
        yield "rewards", self.rewards
        yield "transitions", self.transitions
