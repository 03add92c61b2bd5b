"""A bound on how far new episodes move the regressions, at one lookup for each node."""

import numpy as np

from ..arrays import full, integers, is_measuring, zeros
from ..estimators.rewards import has_grown
from ..estimators.state_store import FIRST_SLOT
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.elementary import dot
from ..simd.lanes import fma, full_pack, total
from ..simd.layout import PACK, pack_start, packed, padded, unsigned
from ..simd.matrices import factorise, matrices
from ..simd.memory import load, store
from ..state import Listing, Stored
from .dynamics import HeldLinearDynamics
from .nodes import Nodes
from .paths import STEPS_IN_A_WORD
from .pending_rows import PendingRows

_LEAST_FACTOR, _FIRST_FACTOR, _LARGEST_FACTOR = 1.05, 2.0, 8.0
# What c − 1 is multiplied by, after a proof and after a failure. One plan in 35 then has no bound.
_TIGHTER, _LOOSER = 0.993, 1.27
_LEVEL_WEIGHT = 30.0  # κ, in units of 1/λ, which is the most that Λ⁻¹ has in any direction
_ROUNDING = 1e-15  # of a factorisation, for each row
_UNTRIED = -1


class MovementBound(Part):
    """Where steps are nearly independent, ‖φ^τ‖² in the norm of Λ⁻¹ is at most c Σ_h ‖φ_h‖² in
    the norms of Λ_h⁻¹, and the bonus has those at hand.

    If aᵀφ = 1 at every pair, every φ^τ is in the null space of N = (I − 11ᵀ/H) ⊗ aaᵀ. So the
    bound holds for a plan if c diag(Λ_h⁻¹) + κN − Λ⁻¹ has a Cholesky factor. The least such c
    depends on the instance and moves slowly, so each plan's outcome sets the next plan's c.
    """

    def __init__(
        self, pending: PendingRows, transitions: HeldLinearDynamics, nodes: Nodes, hold: float
    ) -> None:
        dynamics, self.pending, self.transitions = transitions.dynamics, pending, transitions
        self.is_used = nodes.most > 0 and dynamics.needs_bonus and dynamics.store.holds_all
        self.size = pending.covariance.size * self.is_used
        self.level_weight = _LEVEL_WEIGHT * pending.covariance.prior_root**2
        self.hold = hold
        self.levels = zeros(padded(self.size))  # a for each step, of length 1; or 0
        self.difference = matrices(self.size, self.size)  # scratch
        self.factor = full(_FIRST_FACTOR, 1)  # c
        self.verdict = full(_UNTRIED, 1)  # whether it holds for this plan
        self.value = zeros(1)  # as last measured in this plan
        # ‖φ‖² in the norm of Λ_h⁻¹, in the place of each node's visits, and how many are known.
        self.nodes, self.variances = nodes, zeros(*nodes.tallies.shape)
        self.known = integers(dynamics.horizon)
        if self.is_used and not is_measuring():
            features = dynamics.store.catalogue.reshape(-1, dynamics.dim)
            level = np.linalg.lstsq(features, np.ones(len(features)), rcond=None)[0]
            if np.abs(features @ level - 1).max() < 1e-12:
                self.levels[: self.size] = np.resize(level / np.linalg.norm(level), self.size)

    def is_below_hold(self) -> bool:
        """Whether the bound is valid for this plan, and still of use."""
        if self.verdict[0] == _UNTRIED:
            is_kept_up = self.is_used and not self.transitions.dynamics.is_frozen[0]
            self.verdict[0] = is_kept_up and self._is_proven()
        return self.verdict[0] > 0 and not has_grown(self.value[0], self.hold)

    def _is_proven(self) -> bool:
        """Whether the matrix has a factor. It is scaled until its rounding is below I, and taking
        2I from it leaves that margin, since the factorisation adds I.
        """
        matrix, size, dynamics = self.difference, padded(self.size), self.transitions.dynamics
        self.pending.write_inverse(0, size)
        inverse, levels, dim = self.pending.inverse[0], self.levels, dynamics.dim
        largest = self.level_weight + self.factor[0] * dynamics.covariance.prior_root**2
        scale = 1.0 / (_ROUNDING * size * largest)
        for i in range(self.size):
            weight = -self.level_weight * levels[i] / dynamics.horizon
            for j in range(pack_start(i), size, PACK):
                entries = load(levels, (j,)) * weight - load(inverse, (i, j))
                store(matrix, (i, j), entries * scale)
        for step in range(dynamics.horizon):
            root, first = self.transitions.roots[step], step * dim
            for i in range(dim):
                for j in range(i, dim):
                    entry = self.factor[0] * dot(root[i], root[j])
                    entry += self.level_weight * levels[i] * levels[j]
                    matrix[first + i, first + j] += scale * entry - 2.0 * (i == j)
        return factorise(matrix, self.size, 1.0) > 0.0

    def measure(self, summed: float) -> None:
        """Set `value` for the paths, given the movement of the episodes that are `summed`."""
        nodes, products = self.nodes, full_pack(0.0)
        nodes.update()
        for word in range(len(self.variances)):
            first, most = word * STEPS_IN_A_WORD, 0
            for step in range(first, min(first + STEPS_IN_A_WORD, len(self.known))):
                self._look_up_variances(step)
                most = max(most, nodes.counts[step])
            for node in range(most):
                line = (word, node, 0)
                products = fma(load(nodes.tallies, line), load(self.variances, line), products)
        self.value[0] = summed + self.factor[0] * total(products)

    def _look_up_variances(self, step: int) -> None:
        states, nodes = self.transitions.dynamics.store, self.nodes
        word, place = unsigned(step // STEPS_IN_A_WORD), unsigned(step % STEPS_IN_A_WORD)
        for node in range(unsigned(self.known[step]), unsigned(nodes.counts[step])):
            state, action = divmod(nodes.pairs[word, node, place], unsigned(states.actions))
            variance = states.variance[packed(step, FIRST_SLOT + int(state), action)]
            self.variances[word, node, unsigned(2) * place] = variance
        self.known[step] = nodes.counts[step]

    def forget_nodes(self) -> None:
        fill_array(self.known, 0)

    def restart(self) -> None:
        if self.verdict[0] != _UNTRIED:
            excess = (self.factor[0] - 1.0) * (_TIGHTER if self.verdict[0] else _LOOSER)
            self.factor[0] = min(max(1.0 + excess, _LEAST_FACTOR), _LARGEST_FACTOR)
        self.verdict[0], self.value[0] = _UNTRIED, 0.0

    def stored(self) -> Listing:
        yield "factor", Stored(self.factor, least=_LEAST_FACTOR, most=_LARGEST_FACTOR)
        yield "verdict", Stored(self.verdict, least=_UNTRIED, most=1)
        yield "value", Stored(self.value, least=0)
