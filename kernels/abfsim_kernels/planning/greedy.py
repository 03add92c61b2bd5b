"""The backup of value iteration."""

import math

from ..arrays import zeros
from ..estimators.ensemble import At
from ..estimators.protocols import Dynamics
from ..exchange.policies import Deterministic, Stochastic
from ..simd.lanes import Lanes, maximum, minimum, where_greater
from ..simd.layout import PACK
from ..simd.memory import store
from .backup import Backup
from .bonuses import VectorBonus
from .clip import Clip
from .weights import MemberWeights, PlayedWeights, Weights
from .widths import Widths


class GreedyBackup(Backup):
    """RE-LSVI's backup: each member takes the best action, after a bonus and under a clip.

    It keeps nothing from one episode to the next.
    """

    def __init__(self, dynamics: Dynamics, widths: Widths, bonus: VectorBonus, clip: Clip) -> None:
        self.widths, self.bonus, self.clip = widths, bonus, clip
        self.bonuses = zeros(dynamics.actions, PACK)  # -∞ for an action that is not offered

    def q(self, dynamics: Dynamics, weights: Weights, at: At, action: int) -> Lanes:
        """Q_h(x, a) = φ(x, a)ᵀ(w_h + ζ_h) + b_h(x, a), before the clip."""
        return weights.dot(dynamics, at, action, weights.read(self.bonuses, at, action))

    def value(self, dynamics: Dynamics, weights: MemberWeights, at: At) -> Lanes:
        """V_h(x) = max_a clip Q_h(x, a). The clip is monotone, so it is applied once."""
        low, high = self.clip.limits(at.step)
        best = weights.full(low)
        for action in range(dynamics.actions):
            best = maximum(self.q(dynamics, weights, at, action), best)
        return minimum(best, high)

    def write_policy(
        self,
        dynamics: Dynamics,
        played: PlayedWeights,
        at: At,
        first: int,
        policy: Deterministic | Stochastic,
    ) -> None:
        """π_h(x) ∈ argmax_a Q_h(x, a). Ties go to the lowest action."""
        best, choice = played.full(-math.inf), played.full(0.0)
        for action in range(dynamics.actions):
            q = self.q(dynamics, played, at, action)
            choice = where_greater(q, best, action, choice)
            best = maximum(q, best)
        policy.set_choices(at.step, first, choice)

    def prepare(self, dynamics: Dynamics, step: int, slot: int) -> None:
        """Work out the bonuses [A, PACK] of a pack of states, which all members share."""
        for action in range(dynamics.actions):
            bonus = self.bonus.of(step, self.widths.of(dynamics, step, slot, action))
            store(self.bonuses, (action, 0), bonus + dynamics.store.barriers(step, slot, action))

    def new_policy(self, dynamics: Dynamics) -> Deterministic:
        return Deterministic(dynamics.horizon, dynamics.states, dynamics.actions)
