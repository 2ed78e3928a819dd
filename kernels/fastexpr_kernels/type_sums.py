"""Sums over the stored values of a CSR strip, whose rows may be genes or cells.

A dense strip, whose rows are genes, has no ``columns``. Indices are unsigned, which spares each
access the test for a negative one.
"""

import numpy as np

from fastexpr_kernels.jit import Floats, Ints, inline, kernel, vector_kernel


@vector_kernel
def cell_totals(
    pointers: Ints, columns: Ints, values: Floats, rows_are_genes: bool, n_cells: int
) -> Floats:
    """Each cell's total, without NaN."""
    totals = np.zeros(n_cells)
    for row in range(len(pointers) - 1):
        span = slice(pointers[row], pointers[row + 1])
        stored, places = values[span], columns[span]
        if not rows_are_genes:
            total = 0.0
            for at in range(len(stored)):
                total += _or_zero(stored[at])
            totals[row] = total
        elif len(columns):
            for at in range(len(stored)):
                totals[np.uint64(places[at])] += _or_zero(stored[at])
        else:
            for at in range(len(stored)):
                totals[at] += _or_zero(stored[at])
    return totals


@kernel
def count_kinds(values: Floats, large: float) -> Ints:
    """How many values are negative, positive, fractional, and above ``large``."""
    negative = positive = fractional = above = 0
    for at in range(len(values)):
        negative += values[at] < 0
        positive += values[at] > 0
        fractional += values[at] > np.floor(values[at])
        above += values[at] > large
    return np.array([negative, positive, fractional, above])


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
    # One gene's sums lie far apart in ``sums``. The first row takes the cells without a type.
    own = np.empty((len(sums) + 1, 2))
    for row in range(len(pointers) - 1):
        span = slice(pointers[row], pointers[row + 1])
        stored, places = values[span], columns[span]
        if rows_are_genes:
            own[:] = 0.0
            for at in range(len(stored)):
                cell = np.uint64(places[at] if len(columns) else at)
                _add(own, np.uint64(max(types[cell] + 1, 0)), stored[at] * factors[cell])
            for kind in range(len(sums)):
                sums[kind, row, 0] += own[kind + 1, 0]
                sums[kind, row, 1] += own[kind + 1, 1]
        elif types[row] >= 0:
            of_type, factor = sums[types[row]], factors[row]
            for at in range(len(stored)):
                _add(of_type, np.uint64(places[at]), stored[at] * factor)


@inline
def _or_zero(value: float) -> float:
    return value if value == value else 0.0


@inline
def _add(sums: Floats, row: np.uint64, value: float) -> None:
    sums[row, 0] += value
    sums[row, 1] += value * value
