"""Finding out whether a constant lies in the span of features that arrive one by one."""

import numpy as np

from abfsim_kernels.arrays import Floats

from ..archives import Arrays
from ..models.features import misses_constant

_NEW_DIRECTION = 1e-6  # a feature further than this from the span so far widens it


class ConstantFit:
    """A u with φᵀu = 1 for the features so far.

    `vectors` holds u, and then an orthonormal basis of the features that have changed u.
    """

    def __init__(self, vectors: Floats) -> None:
        self.vectors = vectors

    @property
    def direction(self) -> Floats:
        return self.vectors[0]

    def admits(self, rows: Floats) -> bool:
        """Take in features [n, d]. If no u fits them too, nothing changes."""
        direction, basis = self.direction, self.vectors[1:]
        while (is_missed := misses_constant(rows @ direction)).any():
            new = row = rows[is_missed.argmax()]
            for _ in range(2):  # the second pass removes the rounding of the first
                new = new - (basis @ new) @ basis
            if (distance := np.linalg.norm(new)) < _NEW_DIRECTION:
                return False
            direction = direction + (1 - row @ direction) * new / distance**2
            basis = np.vstack([basis, new / distance])
        if len(basis) >= len(self.vectors):
            self.vectors = np.vstack([direction, basis])
        return True


def with_constant_term(state: Arrays) -> Arrays:
    """A learner's state, for one that takes V's mean apart from now on."""
    weights = {
        name: np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, 1)])
        for name, array in state.items()
        if name.endswith(".vectors")
    }
    arrivals = np.zeros(state["learner.dynamics.psi"].shape[:2])
    return state | weights | {"learner.dynamics.arrivals": arrivals}
