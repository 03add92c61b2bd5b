"""The shapes of tiles, which depend on the processor. A kernel is given one as a part."""

from llvmlite import binding
from numba import config

from ..jit.parts import Part
from .layout import BLOCK


class WideTile(Part):
    """Holds the default ensemble of 27 with one lane to spare."""


class NarrowTile(Part):
    """For small ensembles: few members, many states."""


class BlockTile(Part):
    """For matrix products: its rows are one block wide."""


class HalfBlockTile(Part):
    """Two of them take the registers of a `BlockTile`."""


class SquareTile(Part):
    """`BLOCK` blocks, on every processor."""


class TwinTile(Part):
    """One row of two numbers."""


class PairTile(Part):
    """For `multiply_pairs`: its rows are 32-bit words."""


class DoubleBlockTile(Part):
    """For matrix products: its rows are two blocks wide, which loads less for each product."""


Tile = WideTile | NarrowTile


def _has_32_registers() -> bool:
    features = config.CPU_FEATURES  # type: ignore[attr-defined]
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


# The rows of a tile, and the LLVM vectors of one row. The height never changes a result.
TILE_SHAPES = {
    WideTile: (2 if _has_32_registers() else 1, (8, 8, 8, 4)),
    NarrowTile: (8, (4,)),
    BlockTile: (8 if _has_32_registers() else 4, (BLOCK,)),
    HalfBlockTile: (4 if _has_32_registers() else 2, (BLOCK,)),
    SquareTile: (BLOCK, (BLOCK,)),
    TwinTile: (1, (2,)),
    PairTile: (4, (2 * BLOCK,) * (2 if _has_32_registers() else 1)),
    DoubleBlockTile: (8 if _has_32_registers() else 2, (BLOCK, BLOCK)),
}


def tile_width(tile: Tile | PairTile) -> int:
    """`width`, for Python."""
    return sum(TILE_SHAPES[type(tile)][1])


def choose_tile(members: int) -> tuple[Tile, int]:
    """The tile that serves an ensemble fastest, and the lanes that whole tiles then cover."""
    widths = tile_width(WideTile()), tile_width(NarrowTile())
    wide, narrow = (-(-members // lanes) * lanes for lanes in widths)
    # A narrow tile loads more for each product, so it must save a quarter of the lanes.
    return (NarrowTile(), narrow) if 3 * wide > 4 * narrow else (WideTile(), wide)
