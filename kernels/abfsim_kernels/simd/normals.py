"""Standard normals that are drawn in bulk, and handed out singly or by the pack."""

from ..arrays import Floats, integers, zeros
from ..jit.parts import Part
from .lanes import Lanes
from .layout import PACK, unsigned
from .memory import load
from .streams import RandomWords, fill_normals
from .tiles import PACK_TILE

_ROWS = 32


class Normals(Part):
    """A buffer of standard normals, which it fills in vectors.

    Nothing is stored, so whoever draws must `restart` it after each checkpoint.
    """

    def __init__(self, words: RandomWords) -> None:
        self.streams, self.buffer = words.streams, zeros(_ROWS, PACK)
        self.numbers, self.left = self.buffer.reshape(-1), integers(1)

    def restart(self) -> None:
        self.left[0] = 0

    def fill(self, out: Floats, rows: int) -> None:
        """At least so many rows of a pack each, and an even number."""
        fill_normals(PACK_TILE, self.streams, PACK, rows, out)

    def _take(self, count: int) -> int:
        """The place of so many unused numbers."""
        if self.left[0] < count:
            self.fill(self.buffer, _ROWS)
            self.left[0] = _ROWS * PACK
        self.left[0] -= count
        return self.left[0]

    def draw(self) -> float:
        return self.numbers[unsigned(self._take(1))]

    def draw_pack(self) -> Lanes:
        return load(self.numbers, (self._take(PACK),))
