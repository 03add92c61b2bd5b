"""What a learner may know before its first episode."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from abfsim_kernels.arrays import Flags, Floats, Ints

from ..models.scale import RewardScale

_MOST_LATER_OUTCOMES = 2048


class FlowShape(NamedTuple):
    """The room that a policy's flow needs."""

    mixed_rows: int  # of ψ, if the episodes pass through those; otherwise 0
    widest: int  # nodes in a layer
    nodes: int
    edges: int


@dataclass(frozen=True, eq=False)
class Knowledge:
    """Sizes, features and scales, but no transition or reward."""

    horizon: int
    offered: Flags  # [H or 1, S, A]
    features: Floats | None  # [S, A, d] with norms up to 1; None if they are one-hot
    scale: RewardScale
    return_bound: float | None
    planned_episodes: int | None
    can_end: bool = True
    capacity: int | None = None  # store up to this many states as they are reached, not all now
    numbers_states: bool = True  # or `features` holds only the states of the episode at hand
    watches_clip: bool = False
    # The start [S] and the transitions [H or 1, S, A, S + 1], for a learner that is told them.
    true_model: tuple[Floats, Floats] | None = None
    stationary: bool = True
    reward_form: str = "outcome"  # the smallest `reward_features` that is sure to fit
    branching: Ints | None = None  # of each pair [H or 1, S·A]; it only sizes arrays
    max_outcomes: int | None = None  # without `branching`: the columns beyond one for each pair
    run_length: int = 0  # the episodes of a simulation; 0 for an agent
    delay: int = 0  # of each total; it only sizes arrays
    flows: FlowShape | None = None  # if long blocks come as flows; it only sizes arrays

    @property
    def states(self) -> int:
        return self.offered.shape[1]

    @property
    def actions(self) -> int:
        return self.offered.shape[2]

    @property
    def dim(self) -> int:
        return self.states * self.actions if self.features is None else self.features.shape[2]

    def room(self, sees_outcomes: bool) -> Ints:
        """How many next states each pair can come to [H or 1, S·A]."""
        if self.branching is not None:
            return self.branching
        endings = 1 + self.states * sees_outcomes
        return np.full((1, self.states * self.actions), self.states + endings)

    def reward_columns(self, form: str, tied: bool) -> int:
        """The length of one step's θ under these `reward_features`."""
        if form == "outcome":
            later = int(np.maximum(self.room(True) - 1, 0).sum(axis=1).max())
            if self.branching is None:
                usual = min(later if tied else 3 * self.dim, _MOST_LATER_OUTCOMES)
                later = min(later, self.max_outcomes or usual)
            return self.dim + later
        # Each state, ENDED and UNKNOWN, and each state as an ending.
        arrivals = self.states + 2 + self.states * self.can_end
        return self.dim * (form != "next-state") + arrivals * (form != "pair")

    @property
    def total_bound(self) -> float:
        """B, the bound on an episode's total in the learner's units."""
        if self.return_bound is None:
            return float(self.horizon)
        bound = (self.return_bound - self.horizon * self.scale.low) / self.scale.span
        return float(min(bound, self.horizon) if bound > 0 else self.horizon)
