"""Exact ranks in linear time, and the transforms that are made of them.

A rough distribution function spreads a row over buckets of one or two values each. A value's rank
is where its bucket starts, plus one vector comparison. That is several times faster than sorting.
"""

import numpy as np
from numpy.typing import NDArray

from fastexpr_kernels.jit import Floats, Ints, inline, kernel
from fastexpr_kernels.simd import WINDOW, count_window

_MOST_CELLS = 1024
_FRACTION_BITS = 20
_LONGEST_SCAN = 4 * WINDOW
_LOW_HALF = 2**32 - 1
_Indices = NDArray[np.uint32]
_Ranks = NDArray[np.int32]
_Work = tuple[_Indices, _Indices, Ints, Floats]


@kernel
def sum_sorted_rows(block: Floats, total: Floats) -> Ints:
    """Add each row's sorted values to ``total``, and return how many each row has.

    NaN is skipped, and a row of another length than ``total`` is stretched linearly to fit.
    The count is -1 for a row with an infinite value.
    """
    n_rows, length = block.shape
    work, counts = _workspace(length), np.empty(n_rows, np.int64)
    _, starts, _, ordered = work
    for row in range(n_rows):
        n = int(starts[_group(block[row], work, WINDOW)])
        _finish_sorting(ordered, n)
        counts[row] = _add_stretched(ordered[:n], total)
    return counts


@kernel
def sum_and_rank_rows(block: Floats, total: Floats, twice_ranks: _Ranks) -> Ints:
    """``sum_sorted_rows``, also keeping twice each value's average rank from 0, or -1 for NaN."""
    n_rows, length = block.shape
    work, ranks, ordered = _workspace(length), np.empty(length, np.int64), np.empty(length + 1)
    counts = np.empty(n_rows, np.int64)
    for row in range(n_rows):
        values = block[row]
        n = _twice_ranks(values, ranks, work, twice_ranks[row])
        tied = False
        for i in range(length):
            tied |= ranks[i] >> 32 > 1
        for i in range(length if tied else 0):
            ordered[i] = -np.inf
        for i in range(length):
            ordered[np.uint64(ranks[i] & _LOW_HALF)] = values[i]
        # Tied values all landed on the first of their places.
        last = -np.inf
        for i in range(n if tied else 0):
            ordered[i] = last = ordered[i] if ordered[i] > last else last
        counts[row] = _add_stretched(ordered[:n], total)
    return counts


@kernel
def look_up_quantiles(twice_ranks: Floats, counts: Ints, target: Floats, out: Floats) -> None:
    """``assign_quantiles`` from what ``sum_and_rank_rows`` found."""
    for row in range(len(twice_ranks)):
        _look_up(twice_ranks[row], counts[row], target, out[row])


@kernel
def assign_quantiles(block: Floats, target: Floats, out: Floats) -> None:
    """Give each value the sorted target's value at its average rank. NaN stays NaN.

    The target is stretched linearly to the number of values in the row.
    """
    n_rows, length = block.shape
    work, ranks = _workspace(length), np.empty(length, np.int64)
    twice_ranks = np.empty(length, np.int32)
    for row in range(n_rows):
        n = _twice_ranks(block[row], ranks, work, twice_ranks)
        _look_up(twice_ranks, n, target, out[row])


@kernel
def average_ranks(block: Floats) -> Ints:
    """Replace each row's values by their ranks from 1, averaged over ties, and count them.

    NaN stays NaN.
    """
    n_rows, length = block.shape
    work, ranks = _workspace(length), np.empty(length, np.int64)
    counts = np.empty(n_rows, np.int64)
    for row in range(n_rows):
        values = block[row]
        counts[row] = _rank(values, ranks, work)
        for i in range(length):
            values[i] = np.nan if np.isnan(values[i]) else 1 + 0.5 * _twice_average(ranks[i])
    return counts


@inline
def _add_stretched(ordered: Floats, total: Floats) -> int:
    n = len(ordered)
    if n and (np.isinf(ordered[0]) or np.isinf(ordered[n - 1])):
        return -1
    if n == len(total):
        for i in range(n):
            total[i] += ordered[i]
    elif n:
        for i in range(len(total)):
            total[i] += _interpolate(ordered, i * (n - 1) / max(len(total) - 1, 1), n)
    return n


@inline
def _twice_ranks(values: Floats, ranks: Ints, work: _Work, twice_ranks: _Ranks) -> int:
    n = _rank(values, ranks, work)
    for i in range(len(values)):
        twice_ranks[i] = -1 if np.isnan(values[i]) else _twice_average(ranks[i])
    return n


@inline
def _look_up(twice_ranks: Floats | _Ranks, n: int, target: Floats, result: Floats) -> None:
    if n == len(twice_ranks) == len(target):
        for i in range(n):
            twice, one = np.uint64(np.int64(twice_ranks[i])), np.uint64(1)
            result[i] = 0.5 * (target[twice >> one] + target[(twice + one) >> one])
        return
    for i in range(len(twice_ranks)):
        if twice_ranks[i] < 0:
            result[i] = np.nan
        else:
            share = twice_ranks[i] / (2 * (n - 1)) if n > 1 else 0.5
            result[i] = _interpolate(target, share * (len(target) - 1), len(target))


@inline
def _twice_average(rank: int) -> int:
    return 2 * (rank & _LOW_HALF) + (rank >> 32) - 1


@inline
def _interpolate(ordered: Floats, position: float, n: int) -> float:
    below = int(position)
    return ordered[below] + (position - below) * (ordered[min(below + 1, n - 1)] - ordered[below])


@inline
def _bits(value: float) -> int:
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@kernel
def _workspace(length: int) -> _Work:
    return (
        np.empty(length, np.uint32),
        np.empty(length + 4, np.uint32),
        np.empty(_MOST_CELLS + 2, np.int64),
        np.full(length + WINDOW, np.nan),
    )


@kernel
def _rank(values: Floats, ranks: Ints, work: _Work) -> int:
    """Count the values that are not NaN, and fill ``ranks`` as ``count_window`` would over all.

    NaN gets the count of the other values.
    """
    buckets, starts, _, grouped = work
    missing = _group(values, work, _LONGEST_SCAN)
    for i in range(len(values)):
        bucket = buckets[i]
        start, stop = np.int64(starts[bucket]), np.int64(starts[bucket + np.uint32(1)])
        if stop - start <= WINDOW or bucket == missing:
            # The window may run into later buckets, whose values are larger and so do not count.
            ranks[i] = start + count_window(grouped, start, values[i])
        else:
            ranks[i] = start + _count_crowded(grouped, int(start), int(stop), values[i])
    return int(starts[missing])


@kernel
def _group(values: Floats, work: _Work, longest_unsorted: int) -> int:
    """Lay the values out bucket by bucket, sort the long buckets, and return NaN's bucket."""
    buckets, starts, cells, grouped = work
    missing = _assign_buckets(values, buckets, cells)
    one = np.uint32(1)
    starts[: missing + 2] = 0
    for i in range(len(values)):
        starts[buckets[i]] += one
    longest, end = np.uint32(0), 0
    for bucket in range(missing):
        longest = max(longest, starts[bucket])
    for bucket in range(missing + 2):
        end += starts[bucket]
        starts[bucket] = end
    for i in range(len(values)):
        bucket = buckets[i]
        place = np.uint32(starts[bucket] - one)
        starts[bucket] = place
        grouped[place] = values[i]
    for bucket in range(missing if longest > longest_unsorted else 0):
        start, stop = np.int64(starts[bucket]), np.int64(starts[bucket + 1])
        if stop - start > longest_unsorted and not _all_equal(grouped[start:stop]):
            _heapsort(grouped[start:stop])
    return missing


@kernel
def _finish_sorting(values: Floats, n: int) -> None:
    """Sort n values that are each less than a window from their place. A window more must fit."""
    values[n : n + WINDOW] = np.inf
    a = b = c = d = e = f = g = -np.inf
    for i in range(n + WINDOW - 1):
        # The seven largest so far stay in order in registers, and the eighth is final.
        g, value = _larger_first(g, values[i])
        f, value = _larger_first(f, value)
        e, value = _larger_first(e, value)
        d, value = _larger_first(d, value)
        c, value = _larger_first(c, value)
        b, value = _larger_first(b, value)
        a, value = _larger_first(a, value)
        values[np.uint64(max(i - (WINDOW - 1), 0))] = value


@inline
def _larger_first(a: float, b: float) -> tuple[float, float]:
    return a if a > b else b, a if a < b else b


@inline
def _count_crowded(grouped: Floats, start: int, stop: int, value: float) -> int:
    """``count_window`` over a bucket that exceeds a window, which ties cause above all."""
    if stop - start <= _LONGEST_SCAN:
        counts = 0
        for offset in range(0, _LONGEST_SCAN, WINDOW):
            counts += count_window(grouped, min(start + offset, stop), value)
        return counts
    if grouped[np.uint64(start)] == grouped[np.uint64(stop - 1)]:
        return (stop - start) << 32
    below = _bisect(grouped, start, stop, value, False)
    return below - start + ((_bisect(grouped, below, stop, value, True) - below) << 32)


@inline
def _bisect(ordered: Floats, start: int, stop: int, value: float, past_ties: bool) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        later = ordered[middle] < value or (past_ties and ordered[middle] == value)
        start, stop = middle + 1 if later else start, stop if later else middle
    return start


@kernel
def _heapsort(values: Floats) -> None:
    """Numba's own sort takes seconds to compile, and quadratic time at worst."""
    root, end = len(values) // 2, len(values)
    while end > 1:
        if root:
            root -= 1
        else:
            end -= 1
            values[0], values[end] = values[end], values[0]
        value, place = values[root], root
        while 2 * place + 1 < end:
            child = 2 * place + 1
            child += child + 1 < end and values[child + 1] > values[child]
            if values[child] <= value:
                break
            values[place], place = values[child], child
        values[place] = value


@kernel
def _all_equal(values: Floats) -> bool:
    n_equal = 0
    for i in range(len(values)):
        n_equal += values[i] == values[0]
    return n_equal == len(values)


@kernel
def _assign_buckets(values: Floats, buckets: _Indices, cells: Ints) -> int:
    """Give larger values later buckets, about evenly filled. Return the last, which is NaN's.

    A sample of the values decides how many buckets each cell of a logarithmic grid gets. A poor
    sample costs time, never accuracy.
    """
    length = len(values)
    step = 3 if length > 512 else 1
    low, high, origin = _grid(values, step)
    first, span = _bits(origin), _bits(high - low + origin) - _bits(origin)
    n_cells, shift = min(length // 8 + 1, _MOST_CELLS), 0
    if span >> _FRACTION_BITS >= n_cells:
        shift = _bits(span / (n_cells << _FRACTION_BITS)) // 2**52 - 1022
    absent = n_cells << _FRACTION_BITS
    for i in range(length):
        value = values[i]
        clipped = low if value < low else (high if value > high else value)
        # The bits of a positive float rise with its logarithm.
        code = np.uint64(_bits(clipped - low + origin) - first) >> np.uint64(shift)
        buckets[i] = absent if np.isnan(value) else np.int64(code)
    cells[: n_cells + 2] = 0
    for i in range(0, length, step):
        cells[buckets[np.uint64(i)] >> np.uint32(_FRACTION_BITS)] += 1
    end = 0
    for cell in range(n_cells):
        width = cells[cell] * (2 if step > 1 else 1)
        cells[cell] = end + (width << 32)
        end += width
    cells[n_cells] = end + 1
    for i in range(length):
        entry = cells[buckets[i] >> np.uint32(_FRACTION_BITS)]
        fraction = np.int64(buckets[i]) & (2**_FRACTION_BITS - 1)
        buckets[i] = (entry & _LOW_HALF) + (fraction * (entry >> 32) >> _FRACTION_BITS)
    return end + 1


@kernel
def _grid(values: Floats, step: int) -> tuple[float, float, float]:
    """The range of every ``step``-th value, and the distance below which the grid is linear."""
    low, high, total, n = np.inf, -np.inf, 0.0, 0
    for i in range(0, len(values), step):
        value = values[np.uint64(i)]
        if abs(value) < 1e300:
            low, high = min(low, value), max(high, value)
            total += value
            n += 1
    if not high > low:
        return 0.0, 1.0, 1.0
    return low, high, min(max((total / n - low) / 256, (high - low) * 1e-12, 1e-300), 1e300)
