"""Rank sums from 32-bit keys, which sort twice as fast as the values and need no merging.

A key is a value rounded to 31 bits, followed by a bit that is set for the first group. Rounding
never reverses two values, so only those that round alike need a second look.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fastexpr_kernels.jit import Floats, inline, kernel, vector_kernel
from fastexpr_kernels.rank_tests import FIRST, MEDIAN, SECOND, STATISTIC, TIES

#: So that a sum of positions fits in 32 bits.
LONGEST_ROW = 2**16
_Keys = NDArray[np.int32]
_Middle = tuple[np.int32, np.int32]
_LARGEST = 2.0**30 - 2
# Looking a repeated key up takes a scan of its row, so with more, sorting the values is quicker.
_MOST_REPEATS = 8
_RUN = 64


@kernel
def rank_keys(block: Floats, is_first: _Keys) -> tuple[Floats, Floats, _Keys]:
    """Each row's mean, scale and keys. The scale is NaN if a row is constant or not all finite."""
    means, scales = np.empty(len(block)), np.empty(len(block))
    keys = np.empty(block.shape, np.int32)
    for row in range(len(block)):
        origin = block[row, 0]
        means[row], reach = _mean_and_reach(block, row)
        if not 1e-290 < reach < math.inf:
            scales[row], keys[row] = math.nan, 0
            continue
        scale = scales[row] = _LARGEST / reach
        for i in range(block.shape[1]):
            keys[row, i] = 2 * _rounded(block[row, i], origin, scale) + is_first[i]
    return means, scales, keys


@kernel
def rank_sums_of_keys(block: Floats, is_first: _Keys, scales: Floats, keys: _Keys) -> Floats:
    """``rank_sums`` from sorted keys. U is NaN for a row that they do not settle."""
    results, length, m = np.full((len(block), 5), math.nan), block.shape[1], is_first.sum()
    for row in range(len(block)):
        places = repeats = np.int32(0)
        for i in range(1, length):
            places = np.int32(places + (i if keys[row, np.uint64(i)] & 1 else 0))
            repeats = np.int32(repeats + _repeats(keys, row, i))
        if repeats > _MOST_REPEATS or math.isnan(scales[row]):
            continue
        excess = ties = 0.0
        if repeats:
            excess, ties = _settle_pairs(block[row], is_first, scales[row], keys, row)
        first, second = _middle_keys(keys, row, 1, m), _middle_keys(keys, row, 0, length - m)
        results[row, MEDIAN] = _difference_of_medians(block, row, scales[row], first, second)
        results[row, FIRST], results[row, SECOND], results[row, TIES] = m, length - m, ties
        if not math.isnan(results[row, MEDIAN]):
            results[row, STATISTIC] = places - m * (m - 1) // 2 - excess
    return results


@vector_kernel
def _mean_and_reach(block: Floats, row: int) -> tuple[float, float]:
    # As integers, because a floating-point maximum does not vectorise. NaN is then the largest.
    total, reach, origin = 0.0, 0, block[row, 0]
    for i in range(block.shape[1]):
        total += block[row, i]
        reach = max(reach, int(np.float64(abs(block[row, i] - origin)).view(np.int64)))
    return total / block.shape[1], float(np.int64(reach).view(np.float64))


@inline
def _rounded(value: float, origin: float, scale: float) -> np.int32:
    return np.int32((value - origin) * scale)


@inline
def _repeats(keys: _Keys, row: int, place: int) -> bool:
    return bool(np.uint32(keys[row, np.uint64(place)] ^ keys[row, np.uint64(place - 1)]) < 2)


@kernel
def _settle_pairs(
    values: Floats, is_first: _Keys, scale: float, keys: _Keys, row: int
) -> tuple[float, float]:
    """By how much the keys overstate U, and the ties. NaN if three values round alike."""
    excess = ties = 0.0
    for place in range(1, len(values)):
        if not _repeats(keys, row, place):
            continue
        wanted, origin, count, total, last = keys[row, place] >> 1, values[0], 0, 0, 0
        for i in range(len(values)):
            match = _rounded(values[i], origin, scale) == wanted
            count, total, last = count + match, total + i * match, max(last, i * match)
        if count != 2:
            return math.nan, math.nan
        # The keys have put the first group's value above the other.
        upper, lower = (last, total - last) if is_first[last] else (total - last, last)
        tied = values[upper] == values[lower]
        ties += 6.0 * tied
        if is_first[upper] != is_first[lower]:
            excess += 0.5 * tied + (values[upper] < values[lower])
    return excess, ties


@inline
def _middle_keys(keys: _Keys, row: int, group: int, size: int) -> _Middle:
    """The two middle keys of a group, or the one twice, without the group's bit."""
    place, to_pass = 0, (size - 1) // 2
    while place + _RUN < keys.shape[1]:
        ones = np.int32(0)
        for i in range(_RUN):
            ones = np.int32(ones + (keys[row, np.uint64(place + i)] & 1))
        count = int(ones if group else _RUN - ones)
        if count > to_pass:
            break
        place, to_pass = place + _RUN, to_pass - count
    while to_pass >= 0:
        to_pass -= (keys[row, np.uint64(place)] & 1) == group
        place += 1
    lower = upper = keys[row, place - 1]
    if size % 2 == 0:
        while (keys[row, np.uint64(place)] & 1) != group:
            place += 1
        upper = keys[row, place]
    return np.int32(lower >> 1), np.int32(upper >> 1)


@inline
def _difference_of_medians(
    block: Floats, row: int, scale: float, first: _Middle, second: _Middle
) -> float:
    """From the values that round as the middle keys did. NaN if further values do."""
    origin = block[row, 0]
    a = b = c = d = np.int32(0)
    for i in range(block.shape[1]):
        # The low bits of a sum hold the position, and the high bits count the matches.
        rounded, mark = _rounded(block[row, i], origin, scale), LONGEST_ROW + i
        a = np.int32(a + (mark if rounded == first[0] else 0))
        b = np.int32(b + (mark if rounded == first[1] else 0))
        c = np.int32(c + (mark if rounded == second[0] else 0))
        d = np.int32(d + (mark if rounded == second[1] else 0))
    if max(a, b, c, d) >= 2 * LONGEST_ROW:
        return math.nan
    median = 0.5 * (block[row, a - LONGEST_ROW] + block[row, b - LONGEST_ROW])
    return median - 0.5 * (block[row, c - LONGEST_ROW] + block[row, d - LONGEST_ROW])
