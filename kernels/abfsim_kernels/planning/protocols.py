"""The choices that, with a backup and widths, make a learner out of its two estimators.

RE-LSVI is RewardNoise, ProportionalBonus, GreedyBackup, Argmax and EveryEpisode. REPO is
RewardAndTransitionNoise, SoftmaxBackup, Hedge and Epochs under DeterminantDoubling.
"""

from typing import Protocol

from ..arrays import Floats
from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics, Rewards
from ..simd.lanes import Lanes
from ..state import Stateful


class EnsembleNoise(Stateful, Protocol):
    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        """Set every member's ζ."""


class VectorBonus(Protocol):
    def of(self, step: int, widths: Lanes) -> Lanes:
        """b_h at the pairs that have these widths."""


class MemberChoice(Stateful, Protocol):
    def choose(self, values: Floats, summed_values: Floats) -> int:
        """The member to play, from V̂ⁱ(x₁) and its sum over the epoch's earlier episodes."""


class Schedule(Stateful, Protocol):
    """When to plan anew: an *epoch* begins with fresh noise, and forgets what was summed."""

    def begins_epoch(self, rewards: Rewards, dynamics: Dynamics) -> bool:
        """Asked before each plan. The first answer is yes, and each yes refits the rewards."""

    def count(self, episodes: int) -> None:
        """This many more episodes of the epoch are over."""
