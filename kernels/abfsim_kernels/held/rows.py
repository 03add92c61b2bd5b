"""Writing the columns of a batch as rows of a `Regression`, for each kind of features."""

import math

import numpy as np

from ..arrays import Floats, integers, is_measuring
from ..estimators.count_dynamics import NONE, CountDynamics
from ..estimators.linear_dynamics import LinearDynamics
from ..estimators.rewards import Regression
from ..exchange.batch import Batch
from ..jit.parts import Part
from ..simd.copying import copy_array
from ..simd.lanes import full_pack
from ..simd.layout import PACK, pack_start, padded, unsigned
from ..simd.memory import load, store


class DenseRows(Part):
    """Rows of general features. All coordinates count as used, so they are copied as vectors."""

    def __init__(self, regression: Regression, dynamics: LinearDynamics) -> None:
        self.regression, self.store, self.is_sparse = regression, dynamics.store, False
        self.features = self.store.padded_catalogue().reshape(-1, padded(dynamics.dim))  # by pair
        if not is_measuring():
            regression.active[:] = regression.covariance.sizes

    def begin_batch(self) -> None:
        """Copy the features again if states have no numbers, since each episode has its own."""
        if not self.store.is_numbered:
            for pair in range(len(self.features)):
                state, action = divmod(pair, self.store.actions)
                copy_array(self.store.catalogue[state, action], self.features[pair])

    def write(self, batch: Batch, column: int, steps: range, group: int, out: Floats) -> None:
        """out ← √count · φ^τ of these steps, by position."""
        stride, scale = self.regression.stride, math.sqrt(batch.counts[column])
        states, actions, size = batch.states, batch.actions, self.regression.active[group]
        for j in range(pack_start(len(steps) * stride), size, PACK):
            store(out, (j,), full_pack(0.0))
        # Downwards, so that the zeros that pad one step's features are overwritten by the next's.
        for j in range(self.features.shape[1] - PACK, -1, -PACK):
            summed, place = full_pack(0.0), j
            for step in steps:
                state, action = states[unsigned(step), column], actions[unsigned(step), column]
                phi = load(self.features, (state * self.store.actions + action, j)) * scale
                summed = phi if stride else summed + phi
                store(out, (place,), summed)
                place += stride


class OneHotRows(Part):
    """Rows of a table. As in `Regression`, a coordinate gets the next position when first used."""

    def __init__(self, regression: Regression, dynamics: CountDynamics) -> None:
        self.regression, self.dynamics, self.is_sparse = regression, dynamics, True
        self.places = integers(regression.coordinates)  # of each coordinate in `order`
        self.restored()

    def restored(self) -> None:
        self.places[:] = np.argsort(self.regression.order)

    def begin_batch(self) -> None:
        pass

    def write(self, batch: Batch, column: int, steps: range, group: int, out: Floats) -> None:
        """out [D] ← √count · φ^τ of these steps, by position."""
        regression, dynamics = self.regression, self.dynamics
        scale = math.sqrt(batch.counts[column])
        for j in range(0, regression.active[group], PACK):
            store(out, (j,), full_pack(0.0))
        for step in steps:
            pair = dynamics.pair(batch.states[step, column], batch.actions[step, column])
            layer, arrival = dynamics.store.group(step), batch.states[step + 1, column]
            for guess in range(dynamics.guesses(layer, pair, arrival)):
                next_state, share = dynamics.guess(layer, pair, arrival, guess)
                for used in dynamics.reward_columns(layer, pair, next_state):
                    if used != NONE:
                        out[self.position(group, step * regression.stride + used)] += scale * share

    def is_placed(self, group: int, coordinate: int) -> bool:
        """Whether a coordinate has been used, and so has a position."""
        regression = self.regression
        return self.places[coordinate] < regression.group_starts[group] + regression.active[group]

    def position(self, group: int, coordinate: int) -> int:
        """A coordinate's position in its group. One that is new takes the next."""
        regression, order, places = self.regression, self.regression.order, self.places
        first = regression.group_starts[group]
        free = first + regression.active[group]
        if places[coordinate] >= free:
            displaced = order[places[coordinate]] = order[free]
            places[displaced] = places[coordinate]
            order[free], places[coordinate] = coordinate, free
            regression.active[group] += 1
        return places[coordinate] - first


Rows = DenseRows | OneHotRows
