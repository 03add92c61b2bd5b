"""The choices that, with a backup, widths and a schedule, make a learner of two estimators.

RE-LSVI is RewardNoise, ProportionalBonus, GreedyBackup, Argmax and the plain Schedule. REPO is
RewardAndTransitionNoise, SoftmaxBackup, Hedge and Epochs under DeterminantDoubling.
"""

from typing import Protocol

from ..arrays import Floats
from ..estimators.ensemble import Ensemble
from ..estimators.protocols import Dynamics
from ..estimators.rewards import Rewards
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
