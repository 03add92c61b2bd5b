"""The share in ψ̂V of values that are linear in the weights, without working them out."""

from ..arrays import Floats, flags, integers, zeros
from ..estimators.ensemble import Ensemble
from ..estimators.linear_dynamics import LinearDynamics
from ..estimators.state_store import FIRST_SLOT
from ..exchange.episode import UNKNOWN, Episode
from ..exchange.policies import UNSURE
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.lanes import fma, full_tile, height, total, width
from ..simd.layout import PACK, packed, padded
from ..simd.matrices import add_multiple
from ..simd.memory import load, load_row, load_tile, spread, spread_column, store
from ..simd.tiles import SQUARE_TILE
from ..state import Listing, Stored


class Fold(Part):
    """Folds one action of each state into ψ̂V. With φ*(x) its features, or 0,

        Σ ψ̂(x) (φ*(x)ᵀw + b(x)) = M w + Σ ψ̂(x) b(x), where M = Σ ψ̂(x) φ*(x)ᵀ,

    and both sums are the same for all members. They round otherwise than a full sweep does, so a
    resumed run needs them, and whatever decides when they are used, as they were.
    """

    def __init__(self, dynamics: LinearDynamics) -> None:
        horizon, length = dynamics.horizon, padded(dynamics.dim)
        self.dynamics, self.dim, self.states = dynamics, dynamics.dim, dynamics.states
        self.actions = integers(horizon, padded(self.states))  # or UNSURE for φ* = 0
        self.is_on = flags(horizon)  # whether M is kept up
        self.matrices, self.offsets = zeros(horizon, length, length), zeros(length)
        self.terms, self.target = zeros(PACK, PACK), zeros(length)  # scratch

    def restart(self, step: int, is_on: bool) -> None:
        """The step's `actions` have changed."""
        matrix, group = self.matrices[step], self.dynamics.store.group(step - 1)
        self.is_on[step] = is_on
        fill_array(matrix, 0.0)
        if not is_on:
            return
        for state in range(self.states):
            if self.read_target(step, state):
                for j in range(self.dim):
                    psi = self.dynamics.psi[packed(group, FIRST_SLOT + state, j)]
                    add_multiple(matrix[j], psi, self.target, self.dim)

    def learn(self, episode: Episode) -> None:
        """M is ψ̂ applied to φ*, so it follows ψ̂'s update: M += Λ⁻¹φ (φ*(x′) − Mᵀφ)ᵀ."""
        dynamics, is_tied = self.dynamics, self.dynamics.groups == 1
        for taken in range(episode.length[0]):
            next_state = episode.next_state(taken, dynamics.sees_last_state)
            features = dynamics.store.catalogue[episode.states[taken], episode.actions[taken]]
            steps = range(1, dynamics.horizon) if is_tied else range(taken + 1, taken + 2)
            for step in steps:
                if next_state != UNKNOWN and self.is_on[step]:
                    self.read_target(step, next_state)
                    self._regress(self.matrices[step], features, dynamics.gains[taken])

    def _regress(self, matrix: Floats, features: Floats, gain: Floats) -> None:
        for k in range(0, self.dim, PACK):
            error = load(self.target, (k,))
            for j in range(self.dim):
                error = fma(load(matrix, (j, k)), -features[j], error)
            for j in range(self.dim):
                store(matrix, (j, k), fma(error, gain[j], load(matrix, (j, k))))

    def read_target(self, step: int, state: int) -> bool:
        """Set `target` to φ*, and return whether the state has an action."""
        action = self.actions[step, state] if state >= 0 else UNSURE
        features = self.dynamics.store.catalogue[max(state, 0), max(action, 0)]
        for j in range(self.dim):
            self.target[j] = features[j] * (action != UNSURE)
        return action != UNSURE

    def set_offsets(self, step: int, bonuses: Floats) -> None:
        """Work out Σ ψ̂(x) b(x), from b at each state. Until then it is 0."""
        psi, group = self.dynamics.psi, self.dynamics.store.group(step - 1)
        for j in range(0, self.dim, PACK):
            sums = full_tile(SQUARE_TILE, 0.0)
            for first in range(0, self.states, PACK):
                tile = load_tile(SQUARE_TILE, psi, packed(group, FIRST_SLOT + first, j))
                sums = fma(tile, load(bonuses, (first,)), sums)
            store(self.terms, (0, 0), sums)
            for row in range(PACK):
                self.offsets[j + row] = total(load(self.terms, (row, 0)))

    def add(self, step: int, ensemble: Ensemble, weights: Floats) -> None:
        """Add that share of ψ̂V_step to the weights of the step before."""
        tile = ensemble.tile
        for lane in range(0, ensemble.lanes, width(tile)):
            for j in range(0, self.dim, height(tile)):
                w = load_tile(tile, weights, (step - 1, j, lane)) + spread(tile, self.offsets, (j,))
                for k in range(self.dim):
                    later = load_row(tile, weights, (step, k, lane))
                    w = fma(spread_column(tile, self.matrices, (step, j, k)), later, w)
                store(weights, (step - 1, j, lane), w)

    def stored(self) -> Listing:
        actions = self.actions[:, : self.states]
        yield "actions", Stored(actions, least=UNSURE, most=self.dynamics.actions - 1)
        yield "is_on", self.is_on[1:]
        yield "matrices", self.matrices[:, : self.dim, : self.dim]
