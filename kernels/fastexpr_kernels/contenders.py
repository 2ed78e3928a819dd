"""Picks the strong pairs out of a tile of rough correlations. NaN is never strong.

A strength is the larger of a value and ``flip`` times it: -1 gives its size, and 1 keeps its sign.
"""

import numpy as np
from numpy.typing import NDArray

from fastexpr_kernels.jit import Floats, Ints, inline, kernel, vector_kernel
from fastexpr_kernels.simd import trailing_zeros

Singles = NDArray[np.float32]
_MASK_BITS = 64


@kernel
def group_maxima(tile: Singles, flip: np.float32, n_groups: int) -> tuple[Singles, Singles]:
    """The greatest strength in each of some disjoint parts of every row, and of every column."""
    m, n = tile.shape
    of_rows = np.full((m, n_groups), -np.inf, np.float32)
    of_columns = np.full((n_groups, n), -np.inf, np.float32)
    for i in range(m):
        _raise(of_columns[i % n_groups], tile[i], flip)
        for start in range(0, n, n_groups):
            for group in range(min(n_groups, n - start)):
                strength = _strength(tile[i, np.uint64(start + group)], flip)
                of_rows[i, group] = strength if strength > of_rows[i, group] else of_rows[i, group]
    return of_rows, of_columns.T


@kernel
def reaching(
    tile: Singles, flip: np.float32, row_bars: Singles, column_bars: Singles, upper: bool
) -> tuple[Ints, Ints]:
    """The rows and columns of the strengths that reach either bar, above the diagonal if asked."""
    m, n = tile.shape
    # Only the pages that are written take memory.
    rows, columns, found = np.empty(m * n, np.int64), np.empty(m * n, np.int64), 0
    for i in range(m):
        bar = row_bars[i]
        for start in range(i + 1 if upper else 0, n, _MASK_BITS):
            mask = 0
            for bit in range(min(_MASK_BITS, n - start)):
                j = np.uint64(start + bit)
                strength = _strength(tile[i, j], flip)
                mask |= ((strength >= bar) | (strength >= column_bars[j])) << bit
            while mask:
                rows[found], columns[found] = i, start + trailing_zeros(mask)
                found, mask = found + 1, mask & (mask - 1)
    return rows[:found].copy(), columns[:found].copy()


@vector_kernel
def chosen_products(left: Floats, right: Floats, rows: Ints, columns: Ints) -> Floats:
    """``(left @ right.T)[rows, columns]``."""
    products = np.empty(len(rows))
    for pair in range(len(rows)):
        i, j, total = np.uint64(rows[pair]), np.uint64(columns[pair]), 0.0
        for feature in range(left.shape[1]):
            total += left[i, feature] * right[j, feature]
        products[pair] = total
    return products


@inline
def _raise(maxima: Singles, values: Singles, flip: np.float32) -> None:
    for j in range(len(values)):
        strength = _strength(values[j], flip)
        maxima[j] = strength if strength > maxima[j] else maxima[j]


@inline
def _strength(value: np.float32, flip: np.float32) -> np.float32:
    return flip * value if flip * value > value else value
