"""What the rest of a learner may ask of its estimate of the transitions."""

from typing import Protocol

from ..arrays import Floats, Ints
from ..exchange.episode import Episode
from ..simd.lanes import Lanes
from .ensemble import At, Ensemble
from .state_store import StateStore


class Dynamics(Protocol):
    """The transition estimate ψ̂_h with its Λ_h. It also owns the features."""

    horizon: int
    states: int
    actions: int
    dim: int  # of one step's θ
    groups: int  # H, or 1 if the steps are tied
    sees_last_state: bool  # no step follows it, so it mostly has no use
    weight_rows: int  # of an array that holds one step's w

    @property
    def store(self) -> StateStore:
        """The states that it has stored, with their widths."""

    log_det: Floats  # log (det Λ_h / det λI) [group]

    def coordinate_rows(self) -> Ints:
        """The row that holds each of w's d coordinates. For Python only."""

    def add_features(self, state: int, action: int, sign: float, out: Floats, first: int) -> None:
        """out[first : first + d] += sign · φ(state, action)."""

    def add_step(self, episode: Episode, step: int, out: Floats, first: int) -> None:
        """out[first : first + d] += the features of that step's reward."""

    def dot_members(self, weights: Floats, at: At, action: int, addend: Lanes) -> Lanes:
        """addend + φᵀw for a tile of states and members, where `weights` is [H, rows, columns]."""

    def dot_states(self, weights: Floats, at: At, action: int, addend: Lanes) -> Lanes:
        """addend + φᵀw for a pack of states and one member, where `weights` is [H, rows]."""

    def fit_weights(self, step: int, estimate: Floats, ensemble: Ensemble, out: Floats) -> None:
        """out[step] ← θ̂_h + ζ_h + ψ̂_h V for every member."""

    def refresh_variances(self) -> None:
        """Compute ‖φ‖² in the norm of Λ_h⁻¹ at every stored pair, even if no bonus needs it."""

    def locate(self, step: int, state: int) -> int:
        """A slot that holds `state` until the next call, with its pack of neighbours beside it."""

    def add_group_noise(self, ensemble: Ensemble, group: int, scale: float) -> None:
        """ζ_h += N(0, scale² Λ_h⁻¹)."""

    def learn_transitions(self, episode: Episode) -> None:
        """Add an episode's transitions to the data."""

    def freeze_known(self, threshold: float) -> None:
        """End a warm-up: fix which states are known, also those not yet stored."""
