"""The Numba type of a vector, and its LLVM pieces."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.errors import TypingError
from numba.core.typing import Signature
from numba.extending import intrinsic, models, register_model

from .layout import PACK, STACK, packs

Definition = tuple[Signature, Callable[..., ir.Value]]
"""What an intrinsic returns to Numba: its signature, and what generates its code."""

_ELEMENTS = (types.float64, types.int64, types.uint64, types.int32, types.int16)


def require_types(holds: bool, problem: str) -> None:
    if not holds:
        raise TypingError(problem)


class LanesType(types.Type):
    """The Numba type of a vector: so many `rows` of LLVM vectors, whose sizes are `pieces`."""

    def __init__(self, dtype: types.Type, rows: int, pieces: tuple[int, ...]) -> None:
        require_types(dtype in _ELEMENTS, f"a vector cannot hold {dtype}")
        self.dtype, self.rows, self.pieces = dtype, rows, pieces
        super().__init__(f"Lanes({dtype}, {rows}, {pieces})")

    def layout(self) -> list[tuple[int, int, int]]:
        """The row, first lane and size of each LLVM vector."""
        return [
            (row, sum(self.pieces[:piece]), size)
            for row in range(self.rows)
            for piece, size in enumerate(self.pieces)
        ]


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    """Tells Numba that a vector's value is a struct of its LLVM vectors."""

    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        vectors = [ir.VectorType(element, size) for _, _, size in lanes.layout()]
        super().__init__(manager, lanes, ir.LiteralStructType(vectors))


STACK_TYPE = LanesType(types.float64, 1, (PACK,) * packs(STACK))


def shape_of(like: Any) -> tuple[int, tuple[int, ...]]:
    """The rows and pieces of a vector's type, or of a `Tile`'s."""
    shaped = getattr(like, "instance_type", like)
    return shaped.rows, shaped.pieces


def splat(builder: ir.IRBuilder, scalar: ir.Value, size: int) -> ir.Value:
    """An LLVM vector that repeats one number."""
    index = ir.IntType(32)
    vector = builder.insert_element(ir.VectorType(scalar.type, size)(None), scalar, index(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(index, size)(None))


def pieces_of(
    context: BaseContext,
    builder: ir.IRBuilder,
    kind: types.Type,
    value: ir.Value,
    result: LanesType,
) -> list[ir.Value]:
    """The LLVM vectors of a scalar, row or tile, broadcast to the shape of `result`."""
    if isinstance(kind, LanesType):
        vectors = [builder.extract_value(value, piece) for piece in range(len(kind.layout()))]
        return vectors * (result.rows // kind.rows)
    scalar = context.cast(builder, value, kind, result.dtype)
    by_size = {size: splat(builder, scalar, size) for size in dict.fromkeys(result.pieces)}
    return [by_size[size] for _, _, size in result.layout()]


def broadcast(*kinds: types.Type) -> LanesType | None:
    """The type of an operation on these types: that of the vector with the most rows."""
    vectors = [kind for kind in kinds if isinstance(kind, LanesType)]
    require_types(len({kind.dtype for kind in vectors}) < 2, "the vectors hold different types")
    require_types(len({kind.pieces for kind in vectors}) < 2, "the vectors have different widths")
    return max(vectors, key=lambda kind: kind.rows, default=None)


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    vector = values[-1].type
    element = "f64" if isinstance(vector.element, ir.DoubleType) else str(vector.element)
    signature = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.{name}.v{vector.count}{element}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def vector_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`numba.extending.intrinsic`, whose first argument callers do not pass."""
    return intrinsic(definition)
