"""The members of an ensemble, side by side in vector lanes."""

from typing import NamedTuple

import numpy as np

from .arrays import BLOCK, Bits, Floats, Ints, padded, stores, zeros
from .compiling import part
from .lanes import Tile, choose_tile, load_row, store, width
from .streams import fill_normals, new_streams


@stores("values", "chosen")
class Forecast(NamedTuple):
    """What a learner expects of the episode that it has planned, in its own units."""

    values: Floats  # V̂ⁱ(x₁) [m]
    chosen: Ints  # the member that is played [1]
    clipped: Ints  # whether some member's value met the clip [1], if `watches_clip`
    watches_clip: bool


def new_forecast(members: int = 1, watches_clip: bool = False) -> Forecast:
    return Forecast(
        zeros(members), zeros(1, dtype=np.int64), zeros(1, dtype=np.int64), watches_clip
    )


@part
@stores("streams", "noise", "weights")
class Ensemble(NamedTuple):
    """Each array has a column for each member, then spare columns up to whole tiles."""

    tile: Tile
    lanes: int
    streams: Bits  # [4, columns]
    draws: Floats  # scratch for one sample [coordinates, columns]
    noise: Floats  # ζ [coordinates, columns]
    weights: Floats  # w = θ̂ + ζ + ψ̂V [H, weight rows, columns]
    values: Floats  # V of the step last backed up [slots, columns]

    def draw_normals(self, count: int) -> None:
        fill_normals(self.tile, self.streams, self.lanes, count, self.draws)

    def mix_noise(self, coordinate: int, kept: float, draw: int, scale: float) -> None:
        """ζ[coordinate] ← kept · ζ[coordinate] + scale · draws[draw]."""
        for lane in range(0, self.lanes, width(self.tile)):
            fresh = scale * load_row(self.tile, self.draws, (draw, lane))
            if kept != 0.0:
                fresh = fresh + kept * load_row(self.tile, self.noise, (coordinate, lane))
            store(self.noise, (coordinate, lane), fresh)


def new_ensemble(
    members: int,
    coordinates: int,
    horizon: int,
    weight_rows: int,
    slots: int,
    seed: np.random.SeedSequence,
) -> Ensemble:
    tile, lanes = choose_tile(members)
    columns = padded(lanes)
    rows = padded(coordinates) + BLOCK  # the last step's tile may overhang
    return Ensemble(
        tile,
        lanes,
        new_streams(seed, columns),
        draws=zeros(rows, columns),
        noise=zeros(rows, columns),
        weights=zeros(horizon, weight_rows, columns),
        values=zeros(slots, columns),
    )
