"""Standard normals for scalar code, drawn as vectors."""

from ..arrays import Floats, integers, zeros
from ..jit.parts import Part
from .layout import PACK, unsigned
from .streams import RandomWords, fill_normals
from .tiles import PACK_TILE

_ROWS = 32


class Normals(Part):
    """Nothing is stored, so whoever draws must `restart` it after each checkpoint."""

    def __init__(self, words: RandomWords) -> None:
        self.streams, self.buffer = words.streams, zeros(_ROWS, PACK)
        self.numbers, self.left = self.buffer.reshape(-1), integers(1)

    def restart(self) -> None:
        self.left[0] = 0

    def fill(self, out: Floats, rows: int) -> None:
        """At least so many rows of a pack each, and an even number."""
        fill_normals(PACK_TILE, self.streams, PACK, rows, out)

    def draw(self) -> float:
        if self.left[0] == 0:
            self.fill(self.buffer, _ROWS)
            self.left[0] = _ROWS * PACK
        self.left[0] -= 1
        return self.numbers[unsigned(self.left[0])]
