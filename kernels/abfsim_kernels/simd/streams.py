"""Random numbers from SFC64, the generator of `numpy.random.SFC64`, with its state in arrays.

A stream is four words. Nothing is buffered, so those words are the whole of its checkpoint.
"""

import math
from typing import Any

import numpy as np

from ..arrays import Bits, Floats, zeros
from ..jit.compiling import kernel
from ..jit.parts import Part
from ..state import Listing
from .elementary import ONE_BITS, log, sine_and_cosine
from .lanes import Lanes, as_bits, from_bits, sqrt, width
from .layout import PACK, padded
from .memory import load, load_row, store
from .tiles import Tile

_ONE, _THREE, _ELEVEN, _LEFT, _RIGHT = (np.uint64(n) for n in (1, 3, 11, 24, 40))


def new_stream(seed: np.random.SeedSequence) -> Bits:
    """One stream [4]."""
    return seed.generate_state(4, np.uint64)


def new_streams(seed: np.random.SeedSequence, count: int) -> Bits:
    """Independent streams [4, count]. Stream i is the same whatever the count."""
    return seed.generate_state(4 * count, np.uint64).reshape(count, 4).T


@kernel
def advance(a: Lanes, b: Lanes, c: Lanes, counter: Lanes) -> tuple[Lanes, ...]:
    """64 random bits and the next state, of one stream or of a vector of them."""
    bits = a + b + counter
    rotated = (c << _LEFT) | (c >> _RIGHT)
    return bits, b ^ (b >> _ELEVEN), c + (c << _THREE), rotated + bits, counter + _ONE


@kernel
def word(stream: Bits) -> Any:
    """64 random bits."""
    bits, stream[0], stream[1], stream[2], stream[3] = advance(
        stream[0], stream[1], stream[2], stream[3]
    )
    return bits


@kernel
def derive_stream(key: Bits, number: int, out: Bits) -> None:
    """A stream of its own for each number. It is mixed for longer than SFC64's seeding asks."""
    out[0], out[1], out[2], out[3] = key[0] ^ np.uint64(number), key[1], key[2], key[3]
    for _ in range(24):
        word(out)


@kernel
def uniform(stream: Bits) -> float:
    """A draw from [0, 1)."""
    return as_uniform(word(stream))


@kernel
def as_uniform(bits: int) -> float:
    return (bits >> _ELEVEN) * 2.0**-53


@kernel
def as_uniforms(bits: Lanes) -> Lanes:
    """A vector of numbers in [0, 1), from 64 random bits each."""
    return from_bits((bits >> 12) | ONE_BITS) - 1.0


@kernel
def normal(stream: Bits) -> float:
    """A draw from N(0, 1), by Box and Muller."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(stream)))
    return radius * math.cos(2.0 * math.pi * uniform(stream))


@kernel
def gamma(stream: Bits, shape: float) -> float:
    """A draw from Gamma(shape, 1), by Marsaglia and Tsang's method."""
    boost = 1.0
    if shape < 1.0:
        boost = uniform(stream) ** (1.0 / shape)
        shape += 1.0
    centre = shape - 1.0 / 3.0
    while True:
        z = normal(stream)
        cube = (1.0 + z / math.sqrt(9.0 * centre)) ** 3
        if cube > 0.0:
            log_acceptance = 0.5 * z * z + centre * (1.0 - cube + math.log(cube))
            if math.log(1.0 - uniform(stream)) < log_acceptance:
                return boost * centre * cube


@kernel
def search(cumulative: Floats, first: int, stop: int, point: float) -> int:
    """The first index in [first, stop) whose cumulative mass exceeds `point`, or the last."""
    last = stop - 1
    while first < last:
        middle = (first + last) >> 1
        if cumulative[middle] > point:
            last = middle
        else:
            first = middle + 1
    return first


@kernel
def next_words(
    state: tuple[Lanes, Lanes, Lanes, Lanes],
) -> tuple[Lanes, tuple[Lanes, Lanes, Lanes, Lanes]]:
    """A pack of random words, and the state that follows."""
    bits, a, b, c, counter = advance(*state)
    return bits, (a, b, c, counter)


class RandomWords(Part):
    """Many random words at once, from a pack of streams."""

    def __init__(self, seed: np.random.SeedSequence, capacity: int) -> None:
        self.streams = np.ascontiguousarray(new_streams(seed, PACK))
        self.words = zeros(padded(capacity), dtype=np.uint64)

    def reseed(self, stream: Bits) -> None:
        for place in range(self.streams.size):
            self.streams.flat[place] = word(stream)

    def take_state(self) -> tuple[Lanes, Lanes, Lanes, Lanes]:
        """The state for `next_words`, in a loop whose other work hides the generator's latency."""
        rows = self.streams
        return load(rows, (0, 0)), load(rows, (1, 0)), load(rows, (2, 0)), load(rows, (3, 0))

    def keep_state(self, state: tuple[Lanes, Lanes, Lanes, Lanes]) -> None:
        for row in range(4):
            store(self.streams, (row, 0), state[row])

    def refill(self, count: int) -> None:
        """Fill the first `count` of `words` with new ones."""
        state = self.take_state()
        for first in range(0, count, PACK):
            bits, state = next_words(state)
            store(self.words, (first,), bits)
        self.keep_state(state)

    def stored(self) -> Listing:
        yield "streams", self.streams.T


@kernel
def fill_normals(tile: Tile, streams: Bits, lanes: int, count: int, out: Floats) -> None:
    """Standard normals in `count` rows of `out`, a column from each stream, by Box and Muller.

    Rows are written in pairs. The method has no branch, so it vectorises; 52 bits of radius
    reach 8.5 standard deviations.
    """
    for lane in range(0, lanes, width(tile)):
        a, b = load_row(tile, streams, (0, lane)), load_row(tile, streams, (1, lane))
        c, counter = load_row(tile, streams, (2, lane)), load_row(tile, streams, (3, lane))
        for row in range(0, count, 2):
            bits, a, b, c, counter = advance(a, b, c, counter)
            radius = sqrt(0.0 - log(2.0 - from_bits((bits >> 12) | ONE_BITS)))
            bits, a, b, c, counter = advance(a, b, c, counter)
            sine, cosine = sine_and_cosine(
                (from_bits((bits >> 12) | ONE_BITS) - 1.5) * (math.pi / 2)
            )
            # Turned by π/4 the point covers the first quadrant; two spare bits pick the signs.
            x, y = as_bits(radius * (cosine - sine)), as_bits(radius * (cosine + sine))
            store(out, (row, lane), from_bits(x ^ (bits << 63)))
            store(out, (row + 1, lane), from_bits(y ^ ((bits >> 1) << 63)))
        store(streams, (0, lane), a)
        store(streams, (1, lane), b)
        store(streams, (2, lane), c)
        store(streams, (3, lane), counter)
