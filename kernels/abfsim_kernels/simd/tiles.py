"""The shapes of tiles, which depend on the processor. A tile's height never changes a result."""

from llvmlite import binding
from numba import config, types

from .layout import PACK
from .lowering import LanesType

Tile = LanesType
"""A shape, which a kernel names as a global or a part holds as an attribute."""

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_HAS_32_REGISTERS = "+avx512f" in (
    binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES
)

# For the members: the default 27 with one lane to spare, or a few at many states.
WIDE_TILE = Tile(types.float64, 2 if _HAS_32_REGISTERS else 1, (8, 8, 8, 4))
TALL_TILE = Tile(types.float64, 4 if _HAS_32_REGISTERS else 1, WIDE_TILE.pieces)
NARROW_TILE = Tile(types.float64, 8, (4,))
# For matrix products. Wider rows load less for each product.
PACK_TILE = Tile(types.float64, 8 if _HAS_32_REGISTERS else 4, (PACK,))
HALF_PACK_TILE = Tile(types.float64, 4 if _HAS_32_REGISTERS else 2, (PACK,))
DOUBLE_PACK_TILE = Tile(types.float64, 8 if _HAS_32_REGISTERS else 2, (PACK, PACK))
SQUARE_TILE = Tile(types.float64, PACK, (PACK,))
TWIN_TILE = Tile(types.float64, 1, (2,))
# For `multiply_pairs`.
WORD_TILE = Tile(types.int32, 4, (2 * PACK,) * (2 if _HAS_32_REGISTERS else 1))


def choose_tile(members: int) -> tuple[Tile, int]:
    """The tile that serves an ensemble fastest, and the lanes that whole tiles then cover."""
    widths = sum(WIDE_TILE.pieces), sum(NARROW_TILE.pieces)
    wide, narrow = (-(-members // lanes) * lanes for lanes in widths)
    # A narrow tile loads more for each product, so it must save a quarter of the lanes.
    return (NARROW_TILE, narrow) if 3 * wide > 4 * narrow else (WIDE_TILE, wide)
