"""Draws from Dirichlet distributions, a pack of entries at a time."""

import numpy as np

from ..arrays import Bits, Floats, zeros
from ..jit.parts import Part
from .elementary import log, softmax_weight
from .lanes import Lanes, fma, full_pack, greater_bits, maximum, sqrt, total, where_greater
from .layout import PACK
from .memory import load, store
from .normals import Normals
from .streams import RandomWords, as_uniforms

_TINY = 1e-300


class Dirichlets(Part):
    """Normalises independent Gamma variates, which come from Marsaglia and Tsang's method.

    Below the shape 1, Gamma(α) is Gamma(α + 1) · exp(−E/α) for an exponential E. Those exponents
    are taken relative to the largest in a row, so a tiny prior cannot make all of it underflow.
    Nothing is stored, so whoever draws must `reseed` it after each checkpoint.
    """

    def __init__(self, size: int) -> None:
        self.words = RandomWords(np.random.SeedSequence(0), PACK)
        self.normals = Normals(self.words)
        self.variates, self.exponents, self.largest = (
            zeros(size),
            zeros(size),
            zeros(PACK),
        )  # scratch

    def reseed(self, stream: Bits) -> None:
        self.words.reseed(stream)
        self.normals.restart()

    def draw(self, row: Floats) -> None:
        """Replace the shapes in `row`, which are 0 in its padding, by a draw."""
        largest, summed = full_pack(-1.0 / _TINY), full_pack(0.0)
        for first in range(0, len(row), PACK):  # without a branch, so that the packs overlap
            variate, excess = self._try(load(row, (first,)))
            store(self.variates, (first,), variate)
            store(self.exponents, (first,), excess)
        for first in range(0, len(row), PACK):
            shape = load(row, (first,))
            variate, excess = load(self.variates, (first,)), load(self.exponents, (first,))
            while greater_bits(0.0 - excess, 0.0) != 0:
                other_variate, other_excess = self._try(shape)
                variate = where_greater(0.0, excess, other_variate, variate)
                excess = where_greater(0.0, excess, other_excess, excess)
            exponent = where_greater(1.0, shape, (0.0 - excess) / maximum(shape, _TINY), 0.0)
            store(row, (first,), where_greater(shape, 0.0, variate, 0.0))
            store(self.exponents, (first,), exponent)
            largest = maximum(exponent, largest)
        store(self.largest, (0,), largest)
        shift = self.largest[0]
        for lane in range(1, PACK):
            shift = max(shift, self.largest[lane])
        for first in range(0, len(row), PACK):
            weight = load(row, (first,)) * softmax_weight(load(self.exponents, (first,)) - shift)
            store(row, (first,), weight)
            summed = summed + weight
        scale = 1.0 / total(summed)
        for first in range(0, len(row), PACK):
            store(row, (first,), load(row, (first,)) * scale)

    def _try(self, shape: Lanes) -> tuple[Lanes, Lanes]:
        """A Gamma variate, and how far an exponential exceeds the threshold that accepts it.

        Where that excess is positive it is an exponential again, since those have no memory.
        """
        centre, z = where_greater(1.0, shape, shape + 1.0, shape) - 1 / 3, self.normals.draw_pack()
        root = 1.0 + z / sqrt(9.0 * centre)
        cube = maximum(root * root * root, _TINY)
        log_acceptance = fma(centre, 1.0 - cube + log(cube), 0.5 * z * z)
        self.words.refill(PACK)
        return centre * cube, log_acceptance - log(1.0 - as_uniforms(load(self.words.words, (0,))))
