"""The members of an ensemble, side by side in vector lanes."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, is_measuring, zeros
from ..jit.parts import Part
from ..simd.lanes import maximum, minimum, width
from ..simd.layout import PACK, padded
from ..simd.memory import load_row, store
from ..simd.streams import fill_normals, new_streams
from ..simd.tiles import TALL_TILE, WIDE_TILE, choose_tile
from ..state import Listing
from .state_store import StateStore


class At(NamedTuple):
    """Which numbers a vector holds: those of the states from `slot` and members from `lane` on."""

    step: int
    slot: int
    lane: int


class Ensemble(Part):
    """The members' noise and values, with a column for each member so that a vector spans them.

    Spare columns fill the last tile. They are computed like the others, and never read.

    Attributes
    ----------
    noise : array [G·d, m], ζ
    pair_noise : array [G, S·A, m], the transitions' noise where θ's coordinates are not the pairs
    values : array [slots, m], V of the step that was last backed up
    streams : array [4, m], each member's random stream
    """

    def __init__(
        self,
        members: int,
        dim: int,
        states: StateStore,
        seed: np.random.SeedSequence,
        noisy_pairs: int = 0,
    ) -> None:
        self.members, self.groups, self.dim = members, states.groups, dim
        self.tile, self.lanes = choose_tile(members)
        # The tile for plain products, which leave registers for more rows than a backup does.
        self.product_tile = TALL_TILE if self.tile == WIDE_TILE and dim > PACK else self.tile
        self.columns = padded(self.lanes)
        rows = padded(self.groups * dim) + PACK  # the last step's tile may overhang
        self.streams = zeros(4, self.columns, dtype=np.uint64)
        self.draws = zeros(rows, self.columns)  # scratch for one sample
        self.noise = zeros(rows, self.columns)
        self.pair_noise = zeros(self.groups, noisy_pairs, self.columns)
        self.values = zeros(states.slots, self.columns)
        if not is_measuring():
            self.streams[:] = new_streams(seed, self.columns)

    def draw_normals(self, count: int) -> None:
        """Fill the first `count` rows of `draws` with standard normals."""
        fill_normals(self.tile, self.streams, self.lanes, count, self.draws)

    def mix_noise(self, coordinate: int, kept: float, draw: int, scale: float) -> None:
        """ζ[coordinate] ← kept · ζ[coordinate] + scale · draws[draw]."""
        for lane in range(0, self.lanes, width(self.tile)):
            fresh = scale * load_row(self.tile, self.draws, (draw, lane))
            if kept != 0.0:
                fresh = fresh + kept * load_row(self.tile, self.noise, (coordinate, lane))
            store(self.noise, (coordinate, lane), fresh)

    def add_pair_noise(self, group: int, pair: int, deviation: float, limit: float) -> None:
        """Add `deviation` times a standard normal that is cut off at ±`limit`.

        Call it for the pairs in their order, as normals come in twos.
        """
        if pair % 2 == 0:
            self.draw_normals(2)
        for lane in range(0, self.lanes, width(self.tile)):
            place, draws = (group, pair, lane), load_row(self.tile, self.draws, (pair % 2, lane))
            noise = load_row(self.tile, self.pair_noise, place)
            store(
                self.pair_noise, place, minimum(maximum(draws, -limit), limit) * deviation + noise
            )

    def stored(self) -> Listing:
        by_step = self.noise[: self.groups * self.dim].reshape(self.groups, self.dim, -1)
        yield "streams", self.streams.T[: self.members]
        yield "noise", by_step.transpose(2, 0, 1)[: self.members]
        if self.pair_noise.size:
            yield "pair_noise", self.pair_noise.transpose(2, 0, 1)[: self.members]

    def restored(self) -> None:
        for array in (self.streams, self.noise, self.pair_noise):
            fill_spare_columns(array, self.members)


def fill_spare_columns(array: Array, members: int) -> None:
    """Let the spare columns repeat the last member, so that they ask for no more work."""
    array[..., members:] = array[..., members - 1 : members]
