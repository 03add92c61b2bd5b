"""A vector w for each step, of all members or of the one that is played.

The two classes have the same methods, so a formula is written once for both. A vector of the
first holds a tile of states and members, and a vector of the second a pack of states.
"""

from ..arrays import Floats, integers, zeros
from ..estimators.ensemble import At, Ensemble, fill_spare_columns
from ..estimators.protocols import Dynamics
from ..jit.parts import Part
from ..simd.lanes import Lanes, full_pack, full_tile
from ..simd.layout import place_of
from ..simd.matrices import add_multiple
from ..simd.memory import load, spread
from ..state import Listing, Stored


class MemberWeights(Part):
    """The weights w + ζ of every member, in `array` [H, d, m]."""

    def __init__(self, dynamics: Dynamics, ensemble: Ensemble) -> None:
        self.tile, self.members = ensemble.tile, ensemble.members
        self.rows = dynamics.coordinate_rows()
        self.array = zeros(dynamics.horizon, dynamics.weight_rows, ensemble.columns)

    def full(self, value: float) -> Lanes:
        return full_tile(self.tile, value)

    def read(self, by_state: Floats, at: At, action: int) -> Lanes:
        """An action's numbers from an array [A, PACK] that belongs to the pack of `at`."""
        return spread(self.tile, by_state, (action, place_of(at.slot)))

    def dot(self, dynamics: Dynamics, at: At, action: int, addend: Lanes) -> Lanes:
        """φᵀw + addend."""
        return dynamics.dot_members(self.array, at, action, addend)

    def add(self, other: "MemberWeights", times: float) -> None:
        """Add a multiple of other weights to these."""
        for step in range(len(self.array)):
            for row in self.rows:
                weights = self.array[step, row]
                add_multiple(weights, times, other.array[step, row], len(weights))

    def stored(self) -> Listing:
        by_member = self.array.transpose(2, 0, 1)[: self.members]
        yield "vectors", Stored(by_member, (..., self.rows))

    def restored(self) -> None:
        fill_spare_columns(self.array, self.members)


class PlayedWeights(Part):
    """The weights of the one member that is played, in `array` [H, d]."""

    def __init__(self, dynamics: Dynamics) -> None:
        self.rows = dynamics.coordinate_rows()
        self.array = zeros(dynamics.horizon, dynamics.weight_rows)
        self.member = integers(1)  # whose they are; not stored

    def full(self, value: float) -> Lanes:
        return full_pack(value)

    def read(self, by_state: Floats, at: At, action: int) -> Lanes:
        return load(by_state, (action, 0))

    def dot(self, dynamics: Dynamics, at: At, action: int, addend: Lanes) -> Lanes:
        return dynamics.dot_states(self.array, at, action, addend)

    def copy_member(self, weights: MemberWeights, member: int, steps: range) -> None:
        """Take one member's weights at these steps."""
        self.member[0] = member
        for step in steps:
            played, members = self.array[step], weights.array[step]
            for row in range(len(played)):
                played[row] = members[row, member]

    def stored(self) -> Listing:
        yield "vectors", Stored(self.array, (..., self.rows))


Weights = MemberWeights | PlayedWeights
