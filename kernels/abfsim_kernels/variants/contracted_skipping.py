"""REPO's skipping, on the features ρφ. Its logits also have the term −ρct, and its Q (1 − ρ)c.

Without it, a million episodes on a model of 50 states take 2.8 times as long.
"""

import numpy as np

from ..arrays import Floats, is_measuring, zeros
from ..estimators.ensemble import At, Ensemble
from ..estimators.state_store import FIRST_SLOT
from ..jit.compiling import kernel
from ..planning.betas import Betas
from ..planning.sweep import Sweep
from ..planning.weights import MemberWeights
from ..simd.lanes import Lanes, fma
from ..simd.layout import PACK, packed, packs, padded
from ..simd.memory import spread
from ..skipping.candidates import Candidates
from ..skipping.folding import Fold
from ..skipping.shortlists import ListedDynamics
from ..skipping.softmax_sweep import SoftmaxSweep
from .contraction import ContractedFeatures

# Compiled code has no super().
_review, _choose = kernel(Candidates.review), kernel(Candidates.choose)
_read_target, _add = kernel(Fold.read_target), kernel(Fold.add)
_dot_members = kernel(ListedDynamics.dot_members)


class ContractedCandidates(Candidates):
    """Candidates about ρ̄φ̄, by ‖Lᵀ(ρφ − ρ̄φ̄)‖ ≤ ρ‖Lᵀ(φ − φ̄)‖ + |ρ − ρ̄|‖Lᵀφ̄‖."""

    def __init__(self, full: Sweep) -> None:
        super().__init__(full)
        self.plain_spreads, self.mean_spreads = (
            zeros(*self.spreads.shape),
            zeros(full.features.states),
        )
        if not is_measuring():
            self.plain_spreads[:] = self.spreads
            whitened = full.features.store.catalogue.mean(axis=1) @ self.ellipsoids.shapes[0]
            self.mean_spreads[:] = np.linalg.norm(whitened, axis=1)

    def review(self, step: int) -> bool:
        # ct scales as Σw does only for the true age, and skipping begins within an epoch.
        self.ages[step] = int(self.features.age[0]) - 1
        return _review(self, step)

    def choose(self, step: int) -> None:
        """Choose the candidates, after widening each action's spread for its ρ."""
        features = self.features
        for state in range(features.states):
            slot, mean = FIRST_SLOT + state, 0.0
            for action in range(features.actions):
                mean += features.rho[packed(step, slot, action)] / features.actions
            for action in range(features.actions):
                rho = features.rho[packed(step, slot, action)]
                uneven = abs(rho - mean) * self.mean_spreads[state]
                self.spreads[action, slot] = rho * self.plain_spreads[action, slot] + uneven
        _choose(self, step)


class ContractedFold(Fold):
    """φ* is ρφ, and (1 − ρ)c takes the place of a bonus."""

    def __init__(self, features: ContractedFeatures) -> None:
        super().__init__(features.dynamics)
        self.features, self.constants = features, zeros(padded(self.states))  # scratch

    def _rho(self, step: int, state: int) -> float:
        return self.features.rho[packed(step, FIRST_SLOT + state, self.actions[step, state])]

    def read_target(self, step: int, state: int) -> bool:
        has_action = _read_target(self, step, state)
        if has_action:
            for j in range(self.dim):
                self.target[j] *= self._rho(step, state)
        return has_action

    def add(self, step: int, ensemble: Ensemble, weights: Floats) -> None:
        for state in range(self.states):
            self.constants[state] = (1.0 - self._rho(step, state)) * self.features.ceiling(step)
        self.set_offsets(step, self.constants)
        _add(self, step, ensemble, weights)


class ContractedLists(ListedDynamics):
    """Lists whose products are with ρφ − ρ₀φ₀, for the first candidate's ρ₀ and φ₀."""

    def __init__(self, contracted: ContractedFeatures) -> None:
        super().__init__(contracted.dynamics)
        self.contracted, horizon = contracted, contracted.dynamics.horizon
        self.rho = zeros(horizon, packs(contracted.states), contracted.actions, PACK)  # by rank

    def scale(self, step: int, place: int, rank: int) -> float:
        """A listed pair's ρ, which is also kept in `rho`."""
        lists, index = self.store, packed(step, place, rank)
        slot, action = lists.slots[step, place], lists.pairs[index] % lists.actions
        self.rho[index] = self.contracted.rho[packed(step, slot, action)]
        return self.rho[index]

    def _lead(self, weights: Floats, at: At, rank: int, age: float, addend: Lanes) -> Lanes:
        """addend + (ρφ − ρ₀φ₀)ᵀw − (ρ − ρ₀)c·age."""
        first = spread(addend, self.rho, packed(at.step, at.slot, 0))
        lower = first - spread(addend, self.rho, packed(at.step, at.slot, rank))
        addend = fma(lower, age * self.contracted.ceiling(at.step), addend)
        return _dot_members(self, weights, at, rank, addend)

    def q(self, weights: MemberWeights, at: At, action: int) -> Lanes:
        return self._lead(weights.array, at, action, 1.0, weights.full(0.0))

    def dot_members(self, weights: Floats, at: At, action: int, addend: Lanes) -> Lanes:
        return self._lead(weights, at, action, self.contracted.age[0], addend)


def contracted_sweep(full: Sweep, betas: Betas) -> SoftmaxSweep:
    """REPO's skipping sweep, for features that span a constant, so that every state is folded."""
    lists, fold = ContractedLists(full.features), ContractedFold(full.features)
    return SoftmaxSweep(full, betas, ContractedCandidates(full), lists, fold)
