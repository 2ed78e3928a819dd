"""Small symmetric systems, one per gene, solved for a whole block of genes at once.

Genes are the last axis, so every step vectorises across them however small the systems are.
A symmetric or lower triangular matrix is packed by rows: entry (i, j), j <= i, stands at
``packed_index(i, j)``.
"""

import math

import numpy as np

from fastexpr_kernels.jit import Floats, Ints, inline, vector_kernel

_PRODUCT_CELLS = 2**17
_MIN_PRODUCTS = 64
#: A column is redundant for a gene if its pivot is below this share of the largest diagonal entry.
PIVOT_TOLERANCE = 1e-12
_ESTIMABLE_TOLERANCE = 1e-6


@inline
def packed_index(row: int, column: int) -> int:
    """Where entry (row, column), column <= row, stands in a packed matrix."""
    return row * (row + 1) // 2 + column


@inline
def _subtract_product(target: Floats, first: Floats, second: Floats) -> None:
    for gene in range(len(target)):
        target[gene] -= first[gene] * second[gene]


@inline
def _divide_by_pivot(target: Floats, pivot: Floats) -> None:
    for gene in range(len(target)):
        quotient = target[gene] / pivot[gene]
        target[gene] = 0.0 if pivot[gene] == 0.0 else quotient


@vector_kernel
def weighted_grams(weights: Floats, basis: Floats, pairs: Ints) -> Floats:
    """X'WX for each gene, packed, (entries, genes).

    ``weights`` is (genes, samples) and ``basis`` is X', (columns, samples). ``pairs``, (pairs, 2),
    lists the entries (i, j), j <= i, that can be other than zero. The products of those columns
    are formed a few at a time and handed to BLAS, so scratch stays small for any design.
    """
    n_columns, n_samples = basis.shape
    grams = np.zeros((packed_index(n_columns, 0), len(weights)))
    step = min(len(pairs), max(_PRODUCT_CELLS // n_samples, _MIN_PRODUCTS))
    products = np.empty((step, n_samples))
    for start in range(0, len(pairs), step):
        batch = pairs[start : start + step]
        for pair in range(len(batch)):
            first, second, product = basis[batch[pair, 0]], basis[batch[pair, 1]], products[pair]
            for sample in range(n_samples):
                product[sample] = first[sample] * second[sample]
        sums = np.dot(products[: len(batch)], weights.T)
        for pair in range(len(batch)):
            entry = grams[packed_index(batch[pair, 0], batch[pair, 1])]
            for gene in range(len(entry)):
                entry[gene] = sums[pair, gene]
    return grams


@vector_kernel
def cholesky(grams: Floats, n_columns: int, tolerance: float) -> Ints:
    """Replace packed matrices, (entries, genes), by their lower factors, and return their ranks.

    A column whose pivot is at most ``tolerance`` times the largest diagonal entry is left out:
    it is zero in the factor, and the solvers give it a coefficient of zero.
    """
    n_genes = grams.shape[1]
    floor, ranks = np.zeros(n_genes), np.zeros(n_genes, np.int64)
    for i in range(n_columns):
        diagonal = grams[packed_index(i, i)]
        for gene in range(n_genes):
            floor[gene] = max(floor[gene], tolerance * diagonal[gene])
    for i in range(n_columns):
        for j in range(i + 1):
            entry = grams[packed_index(i, j)]
            for k in range(j):
                _subtract_product(entry, grams[packed_index(i, k)], grams[packed_index(j, k)])
            if j < i:
                _divide_by_pivot(entry, grams[packed_index(j, j)])
        pivot = grams[packed_index(i, i)]
        for gene in range(n_genes):
            kept = pivot[gene] > floor[gene]
            ranks[gene] += kept
            pivot[gene] = math.sqrt(pivot[gene] if kept else 0.0)
    return ranks


@vector_kernel
def solve_lower(factors: Floats, values: Floats) -> Floats:
    """Replace ``values``, (columns, genes), by L^-1 values.

    Returns per gene the sum of squares that the left-out columns could not account for.
    """
    n_columns, n_genes = values.shape
    unexplained = np.zeros(n_genes)
    for i in range(n_columns):
        row, pivot = values[i], factors[packed_index(i, i)]
        for k in range(i):
            _subtract_product(row, factors[packed_index(i, k)], values[k])
        for gene in range(n_genes):
            unexplained[gene] += row[gene] ** 2 if pivot[gene] == 0.0 else 0.0
        _divide_by_pivot(row, pivot)
    return unexplained


@vector_kernel
def solve_upper(factors: Floats, values: Floats) -> None:
    """Replace ``values``, (columns, genes), by L'^-1 values."""
    for i in range(len(values) - 1, -1, -1):
        _divide_by_pivot(values[i], factors[packed_index(i, i)])
        for k in range(i):
            _subtract_product(values[k], factors[packed_index(i, k)], values[i])


@vector_kernel
def contrast_covariances(factors: Floats, contrasts: Floats) -> Floats:
    """C (L L')^-1 C' for each gene, packed, given C as (contrasts, columns).

    It is NaN for a gene whose left-out columns make a contrast impossible to estimate.
    """
    n_contrasts, n_columns = contrasts.shape
    n_genes = factors.shape[1]
    whitened = np.empty((n_contrasts, n_columns, n_genes))
    covariances = np.zeros((packed_index(n_contrasts, 0), n_genes))
    for i in range(n_contrasts):
        length = 0.0
        for column in range(n_columns):
            length += contrasts[i, column] ** 2
            for gene in range(n_genes):
                whitened[i, column, gene] = contrasts[i, column]
        unexplained = solve_lower(factors, whitened[i])
        for gene in range(n_genes):
            if unexplained[gene] > _ESTIMABLE_TOLERANCE**2 * length:
                whitened[i, 0, gene] = math.nan
        for j in range(i + 1):
            entry = covariances[packed_index(i, j)]
            for column in range(n_columns):
                for gene in range(n_genes):
                    entry[gene] += whitened[i, column, gene] * whitened[j, column, gene]
    return covariances
