"""What a sweep asks of a backup."""

from collections.abc import Callable
from typing import Any

from ..estimators.protocols import Dynamics
from ..jit.parts import Part
from ..simd.lanes import Lanes
from .clip import Clip
from .weights import MemberWeights


class Backup(Part):
    """Turns the weights w + ζ of a step into the members' values V, and into a policy."""

    clip: Clip
    value: Callable[..., Lanes]  # V_h(x) for a tile of states and members
    write_policy: Callable[..., None]  # writes π_h(·|x) for a pack of states
    new_policy: Callable[..., Any]  # a policy of the form that it writes; for Python only

    def restart(self) -> None:
        """A new epoch begins."""

    def prepare(self, dynamics: Dynamics, step: int, slot: int) -> None:
        """Called before `value` or `write_policy` is asked about the pack from `slot` on."""

    def policy_weights(self, weights: MemberWeights) -> MemberWeights:
        """The weights that determine each member's policy."""
        return weights

    def improve(self, weights: MemberWeights, episodes: float) -> None:
        """The episodes that were planned with these weights are over."""
