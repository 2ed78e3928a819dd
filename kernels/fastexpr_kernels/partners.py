"""Keeps each gene's strongest partners, in a heap whose weakest member comes first.

An empty place has the partner -1. Of equally strong partners the earlier gene is the better.
"""

import numpy as np

from fastexpr_kernels.jit import Floats, Ints, inline, kernel


@kernel
def tile_partners(
    tile: Floats, top: int, left: int, k: int, signed: bool, floors: tuple[Floats, Floats]
) -> tuple[Floats, Ints, Floats, Ints]:
    """The values and numbers of the best ``k`` partners of each row, and of each column.

    ``top`` and ``left`` are the numbers of the first row and column. Strengths below the rows' and
    the columns' ``floors`` are passed over. On the diagonal, all partners go to the rows.
    """
    m, n = tile.shape
    by_row, by_column = np.zeros((m, min(k, n))), np.zeros((n, min(k, m)))
    of_row, of_column = np.full(by_row.shape, -1), np.full(by_column.shape, -1)
    row_floors, column_floors = floors[0].copy(), floors[1].copy()
    if top == left:
        column_floors[:] = np.inf
    for i in range(m):
        for j in range(n):
            value = tile[i, j]
            strength = value if signed else abs(value)
            if strength >= row_floors[i] and top + i != left + j:
                floor = _offer(by_row[i], of_row[i], value, left + j, signed)
                row_floors[i] = max(row_floors[i], floor)
            if strength >= column_floors[j]:
                floor = _offer(by_column[j], of_column[j], value, top + i, signed)
                column_floors[j] = max(column_floors[j], floor)
    return by_row, of_row, by_column, of_column


@kernel
def listed_partners(
    items: Ints, others: Ints, values: Floats, first: int, count: int, k: int, signed: bool
) -> tuple[Floats, Ints]:
    """The best ``k`` partners of ``count`` items from ``first`` on, among the listed pairs."""
    best, partners = np.zeros((count, k)), np.full((count, k), -1)
    for pair in range(len(values)):
        item = items[pair] - first
        _offer(best[item], partners[item], values[pair], others[pair], signed)
    return best, partners


@kernel
def merge_partners(
    values: Floats, partners: Ints, floors: Floats, new_values: Floats, new: Ints, signed: bool
) -> None:
    """Add new partners to the heaps, and raise ``floors`` to what a further one would need."""
    for i in range(len(new)):
        for j in range(new.shape[1]):
            if new[i, j] >= 0:
                floor = _offer(values[i], partners[i], new_values[i, j], new[i, j], signed)
                floors[i] = max(floors[i], floor)


@kernel
def _offer(values: Floats, partners: Ints, value: float, partner: int, signed: bool) -> float:
    """Let a partner replace the weakest if it is better, and return the weakest's strength."""
    if _weaker(values[0], partners[0], value, partner, signed):
        at = 0
        while 2 * at + 1 < len(values):
            child = 2 * at + 1
            other = min(child + 1, len(values) - 1)
            if _weaker(values[other], partners[other], values[child], partners[child], signed):
                child = other
            if not _weaker(values[child], partners[child], value, partner, signed):
                break
            values[at], partners[at] = values[child], partners[child]
            at = child
        values[at], partners[at] = value, partner
    return _strength(values[0], partners[0], signed)


@inline
def _weaker(value: float, partner: int, other_value: float, other: int, signed: bool) -> bool:
    ours, theirs = _strength(value, partner, signed), _strength(other_value, other, signed)
    return ours < theirs or (ours == theirs and partner > other)


@inline
def _strength(value: float, partner: int, signed: bool) -> float:
    return -np.inf if partner < 0 else value if signed else abs(value)
