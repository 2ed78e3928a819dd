"""Totals and expression filters for blocks of counts, (genes, samples)."""

import numpy as np

from fastexpr_kernels.jit import Bools, Floats, Ints, inline, kernel, vector_kernel

_GENES = 4


@vector_kernel
def count_totals(block: Floats) -> tuple[Floats, Floats, Ints, Bools, Bools]:
    """Column sums; then per gene its sum, its zeros, and whether a value is fractional or invalid.

    A value is invalid if it is negative, infinite or NaN.
    """
    n_genes, n_samples = block.shape
    columns, totals = np.zeros(n_samples), np.empty(n_genes)
    zeros = np.empty(n_genes, np.int64)
    fractional, invalid = np.empty(n_genes, np.bool_), np.empty(n_genes, np.bool_)
    for gene in range(n_genes):
        total, n_zero, n_fractional, n_negative = 0.0, 0, 0, 0
        for sample in range(n_samples):
            value = block[gene, sample]
            columns[sample] += value
            total += value
            n_zero += value == 0.0
            n_fractional += value != np.rint(value)
            n_negative += value < 0.0
        totals[gene], zeros[gene], fractional[gene] = total, n_zero, n_fractional > 0
        invalid[gene] = n_negative > 0 or not np.isfinite(total)
    return columns, totals, zeros, fractional, invalid


@inline
def _cpm(count: float, library_size: float) -> float:
    # In the median library a count can tie with the cut-off, so this rounds as edgeR's does.
    return count * 1e6 / library_size


@vector_kernel
def expressed_genes(
    block: Floats, library_sizes: Floats, min_cpm: float, min_samples: int, min_total: float
) -> tuple[Bools, Floats]:
    """Which genes reach ``min_cpm`` often enough, and the column sums of those genes."""
    n_genes, n_samples = block.shape
    keep, columns = np.empty(n_genes, np.bool_), np.zeros(n_samples)
    for gene in range(n_genes):
        total, reached = 0.0, 0
        for sample in range(n_samples):
            total += block[gene, sample]
            reached += _cpm(block[gene, sample], library_sizes[sample]) >= min_cpm
        keep[gene] = reached >= min_samples and total >= min_total
        if keep[gene]:
            for sample in range(n_samples):
                columns[sample] += block[gene, sample]
    return keep, columns


@kernel
def add_columns(block: Floats, groups: Ints, n_groups: int) -> Floats:
    """Per gene, the sum of the samples in each group, (genes, groups)."""
    n_genes, n_samples = block.shape
    sums = np.zeros((n_genes, n_groups))
    # Across a few genes first, so that no addition has to wait for the one before it.
    for start in range(0, n_genes - n_genes % _GENES, _GENES):
        for sample in range(n_samples):
            group = np.uint64(groups[sample])
            for gene in range(_GENES):
                sums[np.uint64(start + gene), group] += block[np.uint64(start + gene), sample]
    for gene in range(n_genes - n_genes % _GENES, n_genes):
        for sample in range(n_samples):
            sums[gene, groups[sample]] += block[gene, sample]
    return sums
