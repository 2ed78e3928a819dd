"""Sums over the stored values of a CSR strip, whose rows may be genes or cells."""

import numpy as np

from fastexpr_kernels.jit import Floats, Ints, kernel


@kernel
def cell_totals(
    pointers: Ints, columns: Ints, values: Floats, rows_are_genes: bool, n_cells: int
) -> Floats:
    """Each cell's total, without NaN."""
    totals = np.zeros(n_cells)
    for row in range(len(pointers) - 1):
        for at in range(pointers[row], pointers[row + 1]):
            if not np.isnan(values[at]):
                totals[columns[at] if rows_are_genes else row] += values[at]
    return totals


@kernel
def type_sums(
    pointers: Ints,
    columns: Ints,
    values: Floats,
    rows_are_genes: bool,
    types: Ints,
    factors: Floats,
    sums: Floats,
) -> None:
    """Add the values and their squares to ``sums``, (types, genes, 2).

    Each cell's values are multiplied by its factor. Cells of a negative type are left out.
    """
    for row in range(len(pointers) - 1):
        for at in range(pointers[row], pointers[row + 1]):
            gene, cell = (row, columns[at]) if rows_are_genes else (columns[at], row)
            if types[cell] >= 0:
                value = values[at] * factors[cell]
                sums[types[cell], gene, 0] += value
                sums[types[cell], gene, 1] += value * value
