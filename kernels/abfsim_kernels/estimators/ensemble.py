"""The members of an ensemble, side by side in vector lanes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import fills_arrays, zeros
from ..jit.parts import Part
from ..simd.lanes import width
from ..simd.layout import BLOCK, padded
from ..simd.memory import load_row, store
from ..simd.streams import fill_normals, new_streams
from ..simd.tiles import choose_tile
from ..state import Listing
from .state_store import StateStore


class At(NamedTuple):
    """Which numbers a vector holds: those of the states from `slot` and members from `lane` on."""

    step: int
    slot: int
    lane: int


class Ensemble(Part):
    """Each array has a column for each member, then spare columns up to whole tiles."""

    def __init__(
        self,
        members: int,
        dim: int,
        states: StateStore,
        seed: np.random.SeedSequence,
        is_greedy: bool = False,
    ) -> None:
        self.members, self.groups, self.dim = members, states.groups, dim
        self.tile, self.lanes = choose_tile(members, may_be_tall=is_greedy and dim >= BLOCK)
        self.columns = padded(self.lanes)
        rows = padded(self.groups * dim) + BLOCK  # the last step's tile may overhang
        self.streams = zeros(4, self.columns, dtype=np.uint64)
        self.draws = zeros(rows, self.columns)  # scratch for one sample
        self.noise = zeros(rows, self.columns)  # ζ, step after step
        self.values = zeros(states.slots, self.columns)  # V of the step last backed up
        self._seed_streams(seed)

    @fills_arrays
    def _seed_streams(self, seed: np.random.SeedSequence) -> None:
        self.streams[:] = new_streams(seed, self.columns)

    def draw_normals(self, count: int) -> None:
        fill_normals(self.tile, self.streams, self.lanes, count, self.draws)

    def mix_noise(self, coordinate: int, kept: float, draw: int, scale: float) -> None:
        """ζ[coordinate] ← kept · ζ[coordinate] + scale · draws[draw]."""
        for lane in range(0, self.lanes, width(self.tile)):
            fresh = scale * load_row(self.tile, self.draws, (draw, lane))
            if kept != 0.0:
                fresh = fresh + kept * load_row(self.tile, self.noise, (coordinate, lane))
            store(self.noise, (coordinate, lane), fresh)

    def stored(self) -> Listing:
        by_step = self.noise[: self.groups * self.dim].reshape(self.groups, self.dim, -1)
        yield "streams", self.streams.T[: self.members]
        yield "noise", by_step.transpose(2, 0, 1)[: self.members]

    def restored(self) -> None:
        fill_spare_columns(self.streams, self.members)
        fill_spare_columns(self.noise, self.members)


def fill_spare_columns(array: NDArray[Any], members: int) -> None:
    """Let them repeat the last member, so that they ask for no work that the members do not."""
    array[..., members:] = array[..., members - 1 : members]
