"""REPO's backup on contracted features, after Cassel and Rosenberg (2024).

With c the most that the remaining steps can pay, Q = ρ·φᵀw + (1 − ρ)c = c + ρ(φᵀw − c). So after
t episodes of an epoch the logits are ρ(φᵀΣw − ct), up to a term that all actions share.
"""

import math
from typing import Any

from ..arrays import Floats, zeros
from ..estimators.ensemble import At, Ensemble
from ..estimators.state_store import FIRST_SLOT
from ..jit.parts import Part
from ..planning.clip import Clip
from ..planning.softmax import SoftmaxBackup
from ..planning.weights import MemberWeights
from ..simd.copying import fill_array
from ..simd.lanes import Lanes, fma, full_pack, full_tile
from ..simd.layout import PACK, by_item, packed, packs
from ..simd.memory import load, spread
from ..state import Listing, Stored
from .kinds import Contraction
from .perturbation import PartError


class ContractedFeatures(Part):
    """A user's contraction `rho` [H, S, A], in the form of a `Dynamics` that a backup can read.

    Its products with Σw are the logits above. The dynamics that it wraps must store every state.
    """

    def __init__(self, dynamics: Any, part: Contraction, top_reward: float) -> None:
        self.dynamics, self.store = dynamics, dynamics.store
        self.part, self.top_reward = part, top_reward
        self.states, self.actions, self.dim = dynamics.states, dynamics.actions, dynamics.dim
        self.rho = zeros(dynamics.horizon, packs(self.store.slots), dynamics.actions, PACK)
        self.age = zeros(1)  # t

    def ceiling(self, step: int) -> float:
        return (self.dynamics.horizon - step) * self.top_reward

    def contract(self) -> None:
        """Fix ρ for an epoch."""
        self.dynamics.refresh_variances()
        self.age[0], states = 0.0, self.store
        for step in range(self.dynamics.horizon):
            for slot in range(FIRST_SLOT, states.stop_slot()):
                for action in range(states.actions):
                    variance = states.variance[packed(states.group(step), slot, action)]
                    rho = self.part.of(step, math.sqrt(variance))
                    if not 0.0 <= rho <= 1.0:
                        raise PartError("its contraction gives a value outside [0, 1]")
                    self.rho[packed(step, slot, action)] = rho

    def shortfall(self, weights: Floats, at: At, action: int, age: float, addend: Lanes) -> Lanes:
        """addend + ρ(φᵀw − c·age), for a tile of states and members."""
        lowered = full_tile(addend, -age * self.ceiling(at.step))
        rho = spread(addend, self.rho, packed(at.step, at.slot, action))
        return fma(rho, self.dynamics.dot_members(weights, at, action, lowered), addend)

    def q(self, weights: MemberWeights, at: At, action: int) -> Lanes:
        """Q_h(x, a) = c + ρ_h(x, a)(φ(x, a)ᵀ(w_h + ζ_h) − c)."""
        return self.shortfall(weights.array, at, action, 1.0, weights.full(self.ceiling(at.step)))

    def dot_members(self, weights: Floats, at: At, action: int, addend: Lanes) -> Lanes:
        return self.shortfall(weights, at, action, self.age[0], addend)

    def dot_states(self, weights: Floats, at: At, action: int, addend: Lanes) -> Lanes:
        lowered = full_pack(-self.age[0] * self.ceiling(at.step))
        rho = load(self.rho, packed(at.step, at.slot, action))
        return fma(rho, self.dynamics.dot_states(weights, at, action, lowered), addend)

    def locate(self, step: int, state: int) -> int:
        return FIRST_SLOT + state

    def stored(self) -> Listing:
        yield "rho", Stored(*by_item(self.rho, self.store.used_slots()), least=0, most=1)
        yield "age", Stored(self.age, least=0)


class ContractedBackup(SoftmaxBackup):
    """A `SoftmaxBackup` that takes Q from contracted features, and contracts anew in each epoch."""

    def __init__(
        self, features: ContractedFeatures, ensemble: Ensemble, eta: float, clip: Clip
    ) -> None:
        super().__init__(features.dynamics, ensemble, eta, clip)
        self.features = features

    def q(self, dynamics: Any, weights: MemberWeights, at: At, action: int) -> Lanes:
        return dynamics.q(weights, at, action)

    def improve(self, weights: MemberWeights, episodes: float) -> None:
        self.summed.add(weights, episodes)
        self.features.age[0] += episodes

    def restart(self) -> None:
        fill_array(self.summed.array, 0.0)
        self.features.contract()

    def stored(self) -> Listing:
        yield from super().stored()
        yield "features", self.features
