"""Matrix products and Cholesky's factorisation, on rows that are padded to whole packs.

A triangular matrix holds zeros on its other side, but within the packs on its diagonal.
"""

import math

from ..arrays import Floats, Ints, zeros
from ..jit.compiling import inlined, kernel
from .copying import fill_array
from .lanes import fma, full_pack, full_tile, greater_bits, height, total
from .layout import PACK, pack_start, padded
from .memory import load, load_row, load_tile, spread, spread_column, store
from .tiles import DOUBLE_PACK_TILE, PACK_TILE, Tile

# The form of a product, as a sum of these. "Left" is the factor as it is multiplied.
REPLACES, TRANSPOSED, OUT_UPPER, LEFT_UPPER, LEFT_LOWER, RIGHT_UPPER, RIGHT_LOWER = (
    1 << bit for bit in range(7)
)
_PANEL = 128  # rows that stay in the cache while others pass by
_ROUNDED_PIVOT = 1e-15


def matrices(*shape: int) -> Floats:
    """Zeros whose rows are an odd number of cache lines long, so that a column fits the cache."""
    *outer, rows, columns = shape
    return zeros(*outer, padded(rows), padded(columns) | PACK)


@kernel
def multiply(
    out: Floats,
    scale: float,
    left: Floats,
    right: Floats,
    extent: tuple[range, range, int],
    form: int,
) -> None:
    """out [rows, columns] += scale · left [rows, terms] · right [terms, columns].

    `extent` has the ranges of the rows and the columns, and the number of terms. `form` is a sum of
    the flags above. With REPLACES the product takes the place of `out`, and with TRANSPOSED `left`
    is given as its transpose. The other flags name triangular matrices, whose zeros are skipped.
    """
    rows, columns, terms = extent
    for column in range(columns.start, columns.stop, 2 * PACK):
        end = min(column + 2 * PACK, columns.stop)
        stop_row = min(rows.stop, end) if form & OUT_UPPER else rows.stop
        for i in range(rows.start, stop_row, PACK):
            j = max(column, i) if form & OUT_UPPER else column
            first = max(i if form & LEFT_UPPER else 0, j if form & RIGHT_LOWER else 0)
            stop = min(terms, i + PACK) if form & LEFT_LOWER else terms
            summed = range(first, min(stop, end) if form & RIGHT_UPPER else stop)
            if end - j > PACK:
                _multiply_packs(DOUBLE_PACK_TILE, out, scale, left, right, (i, j), summed, form)
            else:
                _multiply_packs(PACK_TILE, out, scale, left, right, (i, j), summed, form)


@kernel
def factorise(matrix: Floats, size: int, ridge: float) -> float:
    """Replace the upper triangle of M ≥ 0 by U, where UᵀU = ridge · I + M.

    Returns the least pivot of M. A negative one counts as 0. Without a ridge M's diagonal must
    be at most 1, and a direction that has no variance gets a row of zeros.
    """
    least = math.inf
    for first in range(0, size, PACK):
        top, columns = first - first % _PANEL, range(first, size)
        if first == top:
            for k in range(0, top, _PANEL):
                extent = (range(top, min(top + _PANEL, size)), columns, _PANEL)
                multiply(matrix, -1.0, matrix[k:], matrix[k:], extent, TRANSPOSED + OUT_UPPER)
        if first > top:
            extent = (range(first, first + PACK), columns, first - top)
            multiply(matrix, -1.0, matrix[top:], matrix[top:], extent, TRANSPOSED)
        for i in range(first, min(first + PACK, size)):
            pivot = matrix[i, i]
            for k in range(first, i):
                pivot -= matrix[k, i] * matrix[k, i]
            least, diagonal = min(least, pivot), math.sqrt(ridge + max(pivot, 0.0))
            inverse = 1.0 / diagonal if ridge + max(pivot, 0.0) > _ROUNDED_PIVOT else 0.0
            _eliminate(matrix, matrix, range(first, i), columns, inverse)
            matrix[i, i] = diagonal if inverse > 0.0 else 0.0
    return least


@kernel
def solve(factor: Floats, size: int, matrix: Floats) -> None:
    """matrix ← U⁻ᵀ matrix, where the matrix is lower triangular."""
    for first in range(0, size, PACK):
        top, used = first - first % _PANEL, range(first + PACK)
        if first == top:
            for k in range(0, top, _PANEL):
                extent = (range(top, min(top + _PANEL, size)), range(k + _PANEL), _PANEL)
                multiply(matrix, -1.0, factor[k:], matrix[k:], extent, TRANSPOSED)
        extent = (range(first, first + PACK), used, first - top)
        form = TRANSPOSED + RIGHT_LOWER * (top == 0)
        multiply(matrix, -1.0, factor[top:], matrix[top:], extent, form)
        for i in range(first, first + PACK):
            _eliminate(factor, matrix, range(first, i), used, 1.0 / factor[i, i])


@kernel
@inlined
def _multiply_packs(
    tile: Tile,
    out: Floats,
    scale: float,
    left: Floats,
    right: Floats,
    corner: tuple[int, int],
    terms: range,
    form: int,
) -> None:
    """One pack of rows of `multiply`, summed in registers a tile at a time."""
    first, j = corner
    for i in range(first, first + PACK, height(tile)):
        sums = full_tile(tile, 0.0)
        if form & TRANSPOSED:
            for k in terms:
                sums = fma(spread(tile, left, (k, i)), load_row(tile, right, (k, j)), sums)
        else:
            for k in terms:
                sums = fma(spread_column(tile, left, (i, k)), load_row(tile, right, (k, j)), sums)
        before = full_tile(tile, 0.0) if form & REPLACES else load_tile(tile, out, (i, j))
        store(out, (i, j), fma(sums, scale, before))


@kernel
@inlined
def _eliminate(factor: Floats, matrix: Floats, above: range, columns: range, scale: float) -> None:
    """A step of forward substitution, on the row that follows those `above`."""
    i = above.stop
    for j in range(columns.start, columns.stop, PACK):
        row = load(matrix, (i, j))
        for k in above:
            row = fma(load(matrix, (k, j)), -factor[k, i], row)
        store(matrix, (i, j), row * scale)


@kernel
def set_identity(matrix: Floats, size: int, scale: float) -> None:
    clear(matrix, size, size)
    for i in range(size):
        matrix[i, i] = scale


@kernel
def clear(matrix: Floats, rows: int, columns: int) -> None:
    for i in range(rows):
        for j in range(0, columns, PACK):
            store(matrix, (i, j), full_pack(0.0))


@kernel
def add_multiple(out: Floats, scale: float, row: Floats, length: int) -> None:
    """out[:length] += scale · row[:length], up to the end of the last pack."""
    for j in range(0, length, PACK):
        store(out, (j,), fma(load(row, (j,)), scale, load(out, (j,))))


@kernel
def add_square(gram: Floats, row: Floats, size: int) -> None:
    """The upper packs of gram += xxᵀ, which skips the zeros of x."""
    for i in range(size):
        if row[i] != 0.0:
            first = pack_start(i)
            add_multiple(gram[i, first:], row[i], row[first:], size - first)


@kernel
def add_outer_products(gram: Floats, panel: Floats, rows: int, size: int, nonzeros: Ints) -> None:
    """The upper packs of gram += Σ xxᵀ. `nonzeros` is scratch for sparse rows, or else empty."""
    if len(nonzeros) == 0:
        multiply(gram, 1.0, panel, panel, (range(size), range(size), rows), TRANSPOSED + OUT_UPPER)
        return
    for row in range(rows):
        _add_sparse_square(gram, panel[row], size, nonzeros)


@kernel
def _add_sparse_square(gram: Floats, row: Floats, size: int, nonzeros: Ints) -> None:
    """The upper packs of gram += xxᵀ, for x ≥ 0 that is mostly 0."""
    count = 0
    for first in range(0, size, PACK):
        if greater_bits(load(row, (first,)), 0.0):
            for j in range(first, first + PACK):
                nonzeros[count] = j
                count += row[j] > 0.0
    start = 0
    for i in nonzeros[:count]:
        while nonzeros[start] < pack_start(i):
            start += 1
        for j in nonzeros[start:count]:
            gram[i, j] += row[i] * row[j]


@kernel
def add_upper(out: Floats, matrix: Floats, size: int) -> None:
    """The upper packs of out += matrix."""
    for i in range(size):
        add_multiple(out[i, pack_start(i) :], 1.0, matrix[i, pack_start(i) :], size - pack_start(i))


@kernel
def symmetric_product(out: Floats, upper: Floats, vector: Floats, size: int) -> None:
    """out ← M · vector, from M's upper triangle. `size` is a whole number of packs."""
    fill_array(out[:size], 0.0)
    for i in range(size):
        beyond, sums = pack_start(i) + PACK, full_pack(0.0)
        for j in range(beyond, size, PACK):
            entries = load(upper, (i, j))
            sums = fma(entries, load(vector, (j,)), sums)
            store(out, (j,), fma(entries, vector[i], load(out, (j,))))
        summed = total(sums) + upper[i, i] * vector[i]
        for j in range(i + 1, beyond):
            summed += upper[i, j] * vector[j]
            out[j] += upper[i, j] * vector[i]
        out[i] += summed


@kernel
def trace(matrix: Floats, size: int) -> float:
    summed = 0.0
    for i in range(size):
        summed += matrix[i, i]
    return summed


@kernel
def squared_norm(matrix: Floats, rows: int, columns: int) -> float:
    squares = full_pack(0.0)
    for i in range(rows):
        for j in range(0, columns, PACK):
            squares = fma(load(matrix, (i, j)), load(matrix, (i, j)), squares)
    return total(squares)
