"""Dot products of the first ``n`` values, for small factorisations inside other kernels."""

import numpy as np

from fastexpr_kernels.jit import Floats, inline


@inline
def dot(first: Floats, second: Floats, n: int) -> float:
    """Of two vectors."""
    total = 0.0
    for i in range(n):
        total += first[i] * second[i]
    return total


@inline
def row_dot(matrix: Floats, first: int, second: int, n: int) -> float:
    """Of two rows of a matrix."""
    total = 0.0
    for i in range(n):
        total += matrix[np.uint64(first), i] * matrix[np.uint64(second), i]
    return total
