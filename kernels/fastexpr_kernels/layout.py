"""Transposing copies, which NumPy does without regard to the cache."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_item_pointer
from numba.extending import intrinsic
from numpy.typing import NDArray

from fastexpr_kernels.jit import Floats, compiled

# One cache line is written from this many columns, few enough for all to be prefetched.
_TILE = 8
# The processor does not foresee the jump to the next column, so columns are asked for early.
_COLUMNS_AHEAD, _BYTES_AHEAD, _LINE_BYTES = 48, 4096, 64


def as_block(values: NDArray[Any]) -> Floats:
    """A C-contiguous float64 copy of a two-dimensional array of any layout and numeric type."""
    rows_are_scattered = abs(values.strides[1]) > abs(values.strides[0]) and min(values.shape) > 1
    if rows_are_scattered and values.dtype.isnative and values.dtype.char in "ilqfd":
        block = np.empty(values.shape)
        _transposer(values.dtype.name)(values, block)
        return block
    return np.array(values, dtype=np.float64, order="C")


@intrinsic
def _prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = context.make_array(array)(context, builder, args[0])
        item = get_item_pointer(context, builder, array, values, args[1:])
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        # For reading, into the nearest cache, as data.
        builder.call(prefetch, [builder.bitcast(item, pointer), flag(0), flag(3), flag(1)])

    return numba.void(array, numba.int64, numba.int64), generate


@cache
def _transposer(dtype: str) -> Callable[[NDArray[Any], Floats], None]:
    line, reach = (size // np.dtype(dtype).itemsize for size in (_LINE_BYTES, _BYTES_AHEAD))

    def transpose(source: NDArray[Any], block: Floats) -> None:
        n_rows, n_columns = block.shape
        whole = n_columns - n_columns % _TILE
        for start in range(0, whole, _TILE):
            for later in range(start + _COLUMNS_AHEAD, min(start + _COLUMNS_AHEAD + _TILE, whole)):
                for row in range(0, min(n_rows, reach), line):
                    _prefetch(source, row, later)
                _prefetch(source, min(n_rows, reach) - 1, later)
            for row in range(n_rows):
                for offset in range(_TILE):
                    column = np.uint64(start + offset)
                    block[row, column] = source[row, column]
        for rest in range(whole, n_columns):
            for row in range(n_rows):
                block[row, rest] = source[row, rest]

    # One cache file per type: processes that add types to a shared file can corrupt it.
    transpose.__qualname__ = f"transpose_{dtype}"
    source = numba.types.Array(getattr(numba, dtype), 2, "A", readonly=True, aligned=False)
    return compiled(transpose, numba.void(source, numba.float64[:, ::1]))
