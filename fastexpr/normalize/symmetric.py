"""A symmetric matrix in memory, of which only the lower triangle is filled, in either precision."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastexpr_kernels.jit import Floats

# Iteration beats a full reduction while it needs far fewer steps than the side.
_SMALLEST_ITERATED_SIDE, _SIDE_PER_VECTOR, _SIDE_PER_STEP = 600, 20, 2
_ANGLE, _ROUNDINGS = 1e-6, 30


def add_products(matrix: NDArray[Any], rows: NDArray[Any]) -> None:
    """Add ``rows.T @ rows`` to a matrix in Fortran order. ``rows`` are in C order, of its type."""
    side, depth = (ctypes.byref(ctypes.c_int(size)) for size in (len(matrix), len(rows)))
    one, update = np.ones(1, matrix.dtype).ctypes, _rank_update(matrix.dtype)
    update(b"L", b"N", side, depth, one, rows.ctypes, side, one, matrix.ctypes, side)


@cache
def _rank_update(dtype: np.dtype[Any]) -> Any:
    """BLAS's ``syrk``. SciPy's wrapper holds the GIL, and NumPy's cannot add to a result."""
    from numba.extending import get_cython_function_address

    name = "ssyrk" if dtype == np.float32 else "dsyrk"
    address = get_cython_function_address("scipy.linalg.cython_blas", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address)


def times(matrix: NDArray[Any], vectors: Floats) -> Floats:
    from scipy.linalg import get_blas_funcs

    return get_blas_funcs("symm", [matrix])(1.0, matrix, vectors, lower=True).astype(np.float64)


def largest_eigenvectors(matrix: NDArray[Any], size: int) -> Floats:
    """The vectors, (side, size), of the largest eigenvalues of a matrix with no negative ones."""
    from scipy.linalg import eigh

    side = len(matrix)
    if side >= max(_SMALLEST_ITERATED_SIDE, _SIDE_PER_VECTOR * size):
        found = _lanczos(matrix, size)
        if found is not None and _misses_none(matrix, *found):
            return found[1].astype(np.float64)
    span = [side - size, side - 1]
    return eigh(matrix, subset_by_index=span, check_finite=False)[1].astype(np.float64)


def _lanczos(matrix: NDArray[Any], size: int) -> tuple[Floats, NDArray[Any]] | None:
    """Eigenvalues, smallest first, and their vectors. None if they converge too slowly."""
    from scipy.linalg import eigh_tridiagonal, get_blas_funcs

    side, rounding = len(matrix), np.finfo(matrix.dtype).eps
    multiply, length = get_blas_funcs(["symv", "nrm2"], [matrix])
    rng, most = np.random.default_rng(0), side // _SIDE_PER_STEP
    basis, (diagonal, links) = np.empty((most, side), matrix.dtype), np.zeros((2, most))
    vector, check = rng.standard_normal(side, matrix.dtype), 3 * size
    negligible = rounding * matrix.diagonal().max()
    for step in range(most):
        basis[step], known = vector / length(vector), basis[: step + 1]
        vector = multiply(1.0, matrix, basis[step], lower=True)
        diagonal[step] = vector @ basis[step]
        vector -= (known[-2:] @ vector) @ known[-2:]
        vector -= (known @ vector) @ known
        links[step] = length(vector)
        if links[step] <= _ROUNDINGS * negligible:
            # The matrix leads nowhere new, as when its rank is low, so start afresh.
            vector, links[step] = rng.standard_normal(side, matrix.dtype), 0
            for _ in range(2):
                vector -= (known @ vector) @ known
        if len(known) == check:
            span = (check - size, check - 1)
            values, rotation = eigh_tridiagonal(
                diagonal[:check], links[:step], select="i", select_range=span, lapack_driver="stemr"
            )
            allowed = _ANGLE * (values - values[0]) + rounding * values
            if (links[step] * np.abs(rotation[-1]) <= allowed).all():
                return values, known.T @ rotation.astype(matrix.dtype)
            check += check // 4
    return None


def _misses_none(matrix: NDArray[Any], values: Floats, vectors: NDArray[Any]) -> bool:
    """Whether no other eigenvalue is larger, since iteration can overlook a repeated one."""
    from scipy.linalg import get_lapack_funcs

    rest = np.negative(matrix, order="F")
    add_products(rest, np.ascontiguousarray((vectors * np.sqrt(np.abs(values))).T, matrix.dtype))
    slack = _ROUNDINGS * np.finfo(matrix.dtype).eps * values[-1]
    rest[np.diag_indices(len(rest))] += values[0] + slack
    factorise = get_lapack_funcs("potrf", [rest])
    return bool(factorise(rest, lower=True, clean=False, overwrite_a=True)[1] == 0)
