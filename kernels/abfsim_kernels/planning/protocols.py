"""The choices that make an ensemble learner out of its two estimators.

RE-LSVI is RewardNoise, ProportionalBonus, GreedyBackup, Argmax and EveryEpisode. REPO is
RewardAndTransitionNoise, SoftmaxBackup, Hedge and Epochs under DeterminantDoubling.
"""

from typing import Any, Protocol

from ..arrays import Floats
from ..estimators.ensemble import At, Ensemble
from ..estimators.protocols import Dynamics, Rewards
from ..simd.lanes import Lanes
from ..state import Stateful
from .clip import Clip
from .weights import MemberWeights, PlayedWeights


class EnsembleNoise(Stateful, Protocol):
    def draw(self, rewards: Rewards, dynamics: Dynamics, ensemble: Ensemble) -> None:
        """Set every member's ζ."""


class Widths(Stateful, Protocol):
    """How uncertain each pair's next value is. A bonus and the transitions' noise follow that."""

    def measure(self, dynamics: Any, estimate: Floats, ensemble: Ensemble, step: int) -> None:
        """Called before each step's backup, while `ensemble.values` holds V of the next."""

    def of(self, dynamics: Dynamics, step: int, slot: int, action: int) -> Lanes:
        """The widths at the block of states from `slot` on."""

    def add_noise(self, dynamics: Any, ensemble: Ensemble, scale: float) -> None:
        """Add to ζ a normal noise whose deviation at each pair is `scale` times its width."""


class VectorBonus(Protocol):
    def of(self, step: int, widths: Lanes) -> Lanes:
        """b_h at the pairs that have these widths."""


class Backup(Stateful, Protocol):
    """From the weights w + ζ of a step to the members' values V, and to a policy."""

    clip: Clip

    def new_policy(self, dynamics: Dynamics) -> Any:
        """A policy of the form that `write_policy` fills. For Python only."""

    def restart(self) -> None:
        """A new epoch begins."""

    def prepare(self, dynamics: Dynamics, step: int, slot: int) -> None:
        """Called before `value` or `write_policy` is asked about the block from `slot` on."""

    def value(self, dynamics: Dynamics, weights: MemberWeights, at: At) -> Lanes:
        """V_h(x) for a tile of states and members."""

    def policy_weights(self, weights: MemberWeights) -> MemberWeights:
        """The weights that determine each member's policy."""

    def write_policy(
        self, dynamics: Dynamics, played: PlayedWeights, at: At, first: int, policy: Any
    ) -> None:
        """Write π_h(·|x) for the block at `at`, whose states are those from `first` on."""

    def improve(self, weights: MemberWeights, episodes: float) -> None:
        """The episodes that were planned with these weights are over."""


class MemberChoice(Stateful, Protocol):
    def choose(self, values: Floats, summed_values: Floats) -> int:
        """The member to play, from V̂ⁱ(x₁) and its sum over the epoch's earlier episodes."""


class Schedule(Stateful, Protocol):
    """When to plan anew: an *epoch* begins with fresh noise, and forgets what was summed."""

    def begins_epoch(self, rewards: Rewards, dynamics: Dynamics) -> bool:
        """Asked before each plan. The first answer is yes, and each yes refits the rewards."""

    def count(self, episodes: int) -> None:
        """This many more episodes of the epoch are over."""
