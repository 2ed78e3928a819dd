"""Compares every row of one block with every row of another. NaN marks a missing value.

Where both blocks are the same (``mirror``), only the upper triangle is computed, and then copied.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fastexpr_kernels.jit import Bools, Floats, Ints, kernel, vector_kernel

# A squared distance below this share of the squared lengths has lost four digits to cancellation.
_CANCELLED = 1e-4
_CACHED_ROWS = 64


@vector_kernel
def row_spreads(block: Floats) -> tuple[Ints, Floats, Floats]:
    """Each row's number of values, mean, and sum of squares about it: zero if it is constant."""
    counts, means, squares = (
        np.empty(len(block), np.int64),
        np.empty(len(block)),
        np.empty(len(block)),
    )
    for i in range(len(block)):
        row, origin, count, total, square = block[i], 0.0, 0, 0.0, 0.0
        for origin in row:
            if origin == origin:
                break
        for k in range(len(row)):
            present = row[k] == row[k]
            count += present
            total += row[k] - origin if present else 0.0
        mean = origin + total / count if count else 0.0
        for k in range(len(row)):
            square += (row[k] - mean) ** 2 if row[k] == row[k] else 0.0
        counts[i], means[i], squares[i] = count, mean, square
    return counts, means, squares


@kernel
def add_squared_distances(
    products: Floats, lengths: Floats, mirror: bool, total: Floats
) -> tuple[Ints, Ints]:
    """Add ``lengths - 2 * products`` to ``total``, except for the pairs that are returned.

    Those are so close that their distance must come from their differences.
    """
    n_close = 0
    for i in range(len(total)):
        for j in range(total.shape[1]):
            square = lengths[i, j] - 2 * products[i, j]
            close = square < _CANCELLED * lengths[i, j]
            n_close += close
            total[i, j] += 0.0 if close else square
    rows, columns, found = np.empty(n_close, np.int64), np.empty(n_close, np.int64), 0
    if n_close > (len(total) if mirror else 0) or (mirror and not np.diag(lengths).all()):
        for i in range(len(total)):
            for j in range(total.shape[1]):
                if lengths[i, j] - 2 * products[i, j] < _CANCELLED * lengths[i, j]:
                    rows[found], columns[found] = i, j
                    found += not (mirror and i >= j)
    return rows[:found], columns[:found]


@vector_kernel
def add_squared_differences(
    left: Floats, right: Floats, rows: Ints, columns: Ints, total: Floats
) -> None:
    """Add the squared distance of each listed pair to ``total``."""
    for pair in range(len(rows)):
        x, y, square = left[rows[pair]], right[columns[pair]], 0.0
        for k in range(len(x)):
            step = x[k] - y[k]
            square += step * step if step == step else 0.0
        total[rows[pair], columns[pair]] += square


@vector_kernel
def add_absolute_differences(left: Floats, right: Floats, mirror: bool, total: Floats) -> None:
    """Add each pair's Manhattan distance to ``total``. With ``mirror``, to its upper triangle."""
    m, n = total.shape
    for start in range(0, n, _CACHED_ROWS):
        stop = min(start + _CACHED_ROWS, n)
        for i in range(0, min(stop, m) if mirror else m, 2):
            # Eight sums at once, so that arithmetic and not loading sets the pace.
            a, b = left[i], left[min(i + 1, m - 1)]
            for j in range(start, stop, 4):
                w, x = right[j], right[min(j + 1, n - 1)]
                y, z = right[min(j + 2, n - 1)], right[min(j + 3, n - 1)]
                aw = ax = ay = az = bw = bx = by = bz = 0.0
                for k in range(len(a)):
                    aw, bw = aw + _gap(a[k], w[k]), bw + _gap(b[k], w[k])
                    ax, bx = ax + _gap(a[k], x[k]), bx + _gap(b[k], x[k])
                    ay, by = ay + _gap(a[k], y[k]), by + _gap(b[k], y[k])
                    az, bz = az + _gap(a[k], z[k]), bz + _gap(b[k], z[k])
                sums = (aw, ax, ay, az), (bw, bx, by, bz)
                for down in range(min(2, m - i)):
                    for across in range(min(4, n - j)):
                        total[i + down, j + across] += sums[down][across]


@kernel
def _gap(x: float, y: float) -> float:
    gap = abs(x - y)
    return gap if gap > 0 else 0.0


@kernel
def scale_products(products: Floats, left: Floats, right: Floats) -> None:
    """Turn products of centred rows into correlations, given one over each row's length."""
    for i in range(len(left)):
        for j in range(len(right)):
            value = products[i, j] * (left[i] * right[j])
            products[i, j] = 1.0 if value > 1 else -1.0 if value < -1 else value


@kernel
def mirror_upper(square: Floats) -> None:
    """Copy the upper triangle over the lower one."""
    for start in range(0, len(square), 8):
        for j in range(start + 1, len(square)):
            for i in range(start, min(start + 8, j)):
                square[j, i] = square[i, j]


@kernel
def rerank_pairs(
    left: NDArray[np.int32], right: NDArray[np.int32], wanted: Bools, correlations: Floats
) -> None:
    """Spearman's correlation of the ``wanted`` pairs, ranked afresh on the values they share.

    The blocks hold average ranks rounded down, which still tell ties apart, and 0 for no value.
    """
    length = left.shape[1]
    x_ranks, y_ranks = np.empty(length + 1), np.empty(length + 1)
    for i in range(len(left)):
        for j in range(len(right)):
            if not wanted[i, j]:
                continue
            x, y = left[i], right[j]
            x_ranks[:], y_ranks[:], shared = 0.0, 0.0, 0
            for k in range(length):
                both = (x[k] > 0) & (y[k] > 0)
                x_ranks[np.uint32(x[k])] += both
                y_ranks[np.uint32(y[k])] += both
                shared += both
            squares = _centred_ranks(x_ranks, shared) * _centred_ranks(y_ranks, shared)
            product = 0.0
            for k in range(length):
                product += x_ranks[np.uint32(x[k])] * y_ranks[np.uint32(y[k])]
            correlations[i, j] = product / math.sqrt(squares) if squares > 0 else math.nan


@kernel
def _centred_ranks(counts: Floats, n: int) -> float:
    """Replace the size of each tie by its centred rank, and return the ranks' sum of squares."""
    below, squares = -n / 2, 0.0
    for at in range(1, len(counts)):
        count = counts[at]
        counts[at] = below + count / 2
        squares += count * counts[at] ** 2
        below += count
    return squares


@kernel
def shared_information(
    left: NDArray[np.uint8], right: NDArray[np.uint8], bins: int, mirror: bool, fewest: int
) -> Floats:
    """Mutual information over the larger entropy, for rows of bin numbers from 1 (0: no value)."""
    length, side = left.shape[1], bins + 1
    n_log_n = np.arange(length + 1) * np.log(np.maximum(np.arange(length + 1), 1))
    result, cells = np.empty((len(left), len(right))), np.empty(side * side, np.int32)
    offsets, columns = np.empty(length, np.uint16), np.empty(side, np.int64)
    for i in range(len(left)):
        for k in range(length):
            offsets[k] = left[i, k] * side
        for j in range(i if mirror else 0, len(right)):
            y = right[j]
            cells[:], columns[:] = 0, 0
            for k in range(length):
                cells[offsets[k] + y[k]] += 1
            shared, joint, by_rows, by_columns = 0, 0.0, 0.0, 0.0
            for a in range(1, side):
                row = 0
                for b in range(1, side):
                    count = cells[a * side + b]
                    joint += n_log_n[np.uint32(count)]
                    row += count
                    columns[b] += count
                by_rows += n_log_n[row]
                shared += row
            for b in range(1, side):
                by_columns += n_log_n[columns[b]]
            whole = n_log_n[shared]
            if shared < fewest or max(by_rows, by_columns) == whole:
                result[i, j] = math.nan
            else:
                share = (whole + joint - by_rows - by_columns) / (whole - min(by_rows, by_columns))
                result[i, j] = min(max(share, 0.0), 1.0)
    return result
