"""The actions that may overtake their leaders, and a cheap test of which of them do."""

import math

import numpy as np

from ..arrays import Ints, integers, zeros
from ..jit.parts import Part
from ..simd.copying import fill_array
from ..simd.lanes import as_words, greater_bits, height, lowest_bit, maximum, multiply_pairs, width
from ..simd.layout import PACK, packed, padded, unsigned
from ..simd.memory import load_row, spread, store
from ..simd.tiles import WORD_TILE
from .leaders import ROOM, Leaders

SHELLS = 64
_CHUNK = sum(WORD_TILE.pieces)  # rivals that are tested at once
_UNIT = 2**15 - 1  # of a vector of 16-bit integers


class Rivals(Part):
    """Rivals in shells by their safe radius, so the farthest member says how many to test.

    The test, yᵀz > m, runs on 16-bit integers, four times as many at once as a backup takes. It
    allows for their rounding, so it may pass a rival too many, but none too few.
    """

    def __init__(self, leaders: Leaders) -> None:
        dynamics = leaders.dynamics
        horizon, self.leaders = dynamics.horizon, leaders
        self.shell_width, self.words = leaders.farthest / SHELLS, (dynamics.dim + 1) // 2
        chunks = -(-dynamics.states * dynamics.actions // _CHUNK)
        self.stops = integers(horizon, SHELLS + 1)  # of each shell in the list
        self.pairs = zeros(horizon, chunks * _CHUNK, 2, dtype=np.int32)  # (x, a)
        # y/‖y‖, with two coordinates in a word, and what its product with z must exceed.
        self.directions = zeros(horizon, chunks, self.words, _CHUNK, dtype=np.int32)
        self.thresholds = zeros(horizon, chunks * _CHUNK, dtype=np.int32)
        self.whitened = zeros(self.words, padded(leaders.ellipsoids.lanes), dtype=np.int32)  # z
        self.next_places = integers(SHELLS + 1)  # scratch
        # That some member passes a rival of each shell, if the members are normal.
        inner = [math.erfc(-shell * self.shell_width / math.sqrt(2)) / 2 for shell in range(SHELLS)]
        self.chances = 1 - np.array(inner) ** leaders.ellipsoids.members

    def _shell(self, radius: float) -> int:
        return int(min(max(radius, 0.0) / self.shell_width, SHELLS))

    def count(self, step: int) -> tuple[int, float]:
        """Size the shells. Returns about how many rivals a plan will test, and how many pass."""
        dynamics, stops, safe_radii = (
            self.leaders.dynamics,
            self.stops[step],
            self.leaders.safe_radii,
        )
        fill_array(stops, 0)
        for state in range(dynamics.states):
            for action in range(dynamics.actions):
                stops[self._shell(safe_radii[packed(step, state, action)])] += 1
        passing = 0.0
        for shell in range(SHELLS):
            passing += stops[shell] * self.chances[shell]
            self.next_places[shell] = stops[shell - 1] if shell > 0 else 0
            stops[shell] += self.next_places[shell]
        return stops[int(SHELLS / ROOM)], passing

    def write(self, step: int) -> None:
        """Fill in the shells that were just counted. Those that tie keep their order."""
        leaders, dynamics = self.leaders, self.leaders.dynamics
        for first in range(0, dynamics.states, PACK):
            leaders.read_features(step, first)
            for action in range(dynamics.actions):
                leaders.whiten(step, first, action)
                for state in range(first, min(first + PACK, dynamics.states)):
                    radius = leaders.safe_radii[packed(step, state, action)]
                    shell = self._shell(radius)
                    if shell < SHELLS:
                        place = self.next_places[shell]
                        self.next_places[shell] += 1
                        self.pairs[step, place, 0], self.pairs[step, place, 1] = state, action
                        self._write_test(step, place, radius, state - first)

    def _write_test(self, step: int, place: int, radius: float, column: int) -> None:
        """Round a test. Both vectors are at most _UNIT long, and each entry is cut by under 1."""
        direction = self.leaders.direction
        error = 2.0 * math.sqrt(len(direction)) * _UNIT + 2.0
        self.thresholds[step, place] = max(radius / self.leaders.farthest, -1.5) * _UNIT**2 - error
        for word in range(self.words):
            low = int(_UNIT * direction[2 * word, column])
            high = (
                int(_UNIT * direction[2 * word + 1, column]) if 2 * word + 1 < len(direction) else 0
            )
            self.directions[step, place // _CHUNK, word, place % _CHUNK] = low & 0xFFFF | high << 16

    def screen(self, step: int, distance: float, out: Ints) -> int:
        """Copy to `out`, and count, the rivals that a member of the last `distance` may prefer."""
        tested, count = self.stops[step, min(self._shell(distance), SHELLS - 1)], 0
        self._round_members()
        for first in range(0, tested, _CHUNK):
            bits = self._test(step, first) & (1 << min(tested - first, _CHUNK)) - 1
            while bits:
                row, place = unsigned(count), unsigned(first + lowest_bit(bits))
                out[row, 0], out[row, 1] = self.pairs[step, place, 0], self.pairs[step, place, 1]
                count, bits = count + 1, bits & bits - 1
        return count

    def _round_members(self) -> None:
        """Round the members' z to 16-bit integers, with two coordinates in each word."""
        ellipsoids, scale = self.leaders.ellipsoids, _UNIT / self.leaders.farthest
        tile, z = ellipsoids.tile, ellipsoids.whitened
        for lane in range(0, ellipsoids.lanes, width(tile)):
            for word in range(self.words):
                low = as_words(load_row(tile, z, (2 * word, lane)) * scale)
                high = as_words(load_row(tile, z, (2 * word + 1, lane)) * scale)
                store(self.whitened, (word, lane), low & 0xFFFF | high << 16)

    def _test(self, step: int, first: int) -> int:
        """A bit for each rival of a vector that some member passes."""
        tile, chunk = WORD_TILE, first // _CHUNK
        thresholds = load_row(tile, self.thresholds, (step, first))
        highest = none = spread(tile, self.whitened, (0, 0)) & 0
        highest = highest + thresholds
        for lane in range(0, self.leaders.ellipsoids.lanes, height(tile)):
            products = none
            for word in range(self.words):
                direction = load_row(tile, self.directions, (step, chunk, word, 0))
                products = products + multiply_pairs(
                    spread(tile, self.whitened, (word, lane)), direction
                )
            highest = maximum(products, highest)
        return greater_bits(highest, thresholds)
