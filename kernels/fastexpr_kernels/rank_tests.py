"""Rank statistics for blocks of genes, (genes, samples).

Unless stated otherwise, the caller has sorted each row, with NaN last.
Tied values share their average rank, and ``ties`` is the sum of t**3 - t over runs of t equal
values. Infinities are ranked like any other value.
"""

import math
from functools import partial

import numpy as np

from fastexpr_kernels.jit import Bools, Floats, Ints, compiled, inline, kernel, vector_kernel
from fastexpr_kernels.simd import WINDOW, count_window

#: Columns of the results of ``rank_sums`` and ``signed_ranks``.
FIRST, SECOND, STATISTIC, TIES, MEDIAN = 0, 1, 2, 3, 4
_LANES = 128
_LOW_HALF = 2**32 - 1


@inline
def _present(block: Floats, gene: int) -> int:
    count = block.shape[1]
    while count and math.isnan(block[gene, count - 1]):
        count -= 1
    return count


@inline
def _median(block: Floats, gene: int, count: int) -> float:
    return 0.5 * (block[gene, (count - 1) // 2] + block[gene, count // 2]) if count else math.nan


@inline
def _merge(first: Floats, second: Floats, merged: Floats, taken: Ints) -> None:
    """Merge sorted values. ``taken[k]`` of the first k + 1 come from ``first``."""
    m, n = len(first), len(second)
    i = j = 0
    p, q = m, n
    while i < p and j < q:
        a, b = first[np.uint64(i)], second[np.uint64(j)]
        position, from_first = np.uint64(i + j), a <= b
        # Arithmetic, not a branch: which side comes next cannot be predicted.
        i += from_first
        j += 1 - from_first
        merged[position], taken[position] = min(a, b), i
        # Each step waits for the one before, so a step down from the top comes free.
        a, b = first[np.uint64(p - 1)], second[np.uint64(q - 1)]
        position, from_first = np.uint64(p + q - 1), a > b
        merged[position], taken[position] = max(a, b), p
        p -= from_first
        q -= 1 - from_first
    for rest in range(i, p):
        merged[rest + j], taken[rest + j] = first[rest], rest + 1
    for rest in range(j, q):
        merged[i + rest], taken[i + rest] = second[rest], i


@inline
def _repeats(values: Floats) -> int:
    count = 0
    for i in range(len(values) - 1):
        count += values[i] == values[np.uint64(i + 1)]
    return count


@inline
def _count_pairs(first: Floats, second: Floats, padded: Floats) -> tuple[int, int]:
    """In how many pairs of strictly rising values the second's is lower, and in how many equal.

    This is a merge that moves a window at a time, and compares two windows in full.
    """
    m, n = len(first), len(second)
    offset = m + WINDOW
    for i in range(m):
        padded[i] = first[i]
    for j in range(n):
        padded[np.uint64(offset + j)] = second[j]
    for i in range(WINDOW):
        padded[np.uint64(m + i)] = padded[np.uint64(offset + n + i)] = math.nan
    i = j = below = equal = 0
    while i < m and j < n:
        counts = 0
        for pivot in range(WINDOW):
            counts += count_window(padded, offset + j, padded[np.uint64(i + pivot)])
        i_stop, j_stop = min(i + WINDOW, m), min(j + WINDOW, n)
        passed = int(second[np.uint64(j_stop - 1)] < first[np.uint64(i_stop - 1)])
        below += (counts & _LOW_HALF) + passed * (j_stop - j) * (m - i_stop)
        equal += counts >> 32
        i, j = i + WINDOW * (1 - passed), j + WINDOW * passed
    return below, equal


@inline
def _scratch(width: int) -> tuple[Floats, Ints]:
    return np.empty(width + 2 * WINDOW), np.empty(2 * width, np.int64)


# Counting references to its arguments would cost more than ranking a short row.
@partial(compiled, _nrt=False, forceinline=True)
def _rank_sum(first: Floats, second: Floats, merged: Floats, taken: Ints) -> tuple[float, float]:
    """The sum of the ranks of the first of two groups without NaN, and the ties."""
    if not _repeats(first) and not _repeats(second):
        below, equal = _count_pairs(first, second, merged)
        if not equal:
            return below + 0.5 * len(first) * (len(first) + 1), 0.0
    _merge(first, second, merged, taken)
    count = len(first) + len(second)
    # Masks in memory, or the compiler branches on where a run ends, which cannot be predicted.
    taken, continues = taken[:count], taken[count:]
    continues[0] = 0
    for place in range(count - 1):
        continues[np.uint64(place + 1)] = -int(merged[place] == merged[np.uint64(place + 1)])
    doubled, ties, earlier, firsts, before = 0, 0.0, 0, 0, 0
    for place in range(count):
        from_first, before = taken[place] - before, taken[place]
        earlier, firsts = (earlier + 1) & continues[place], (firsts & continues[place]) + from_first
        # A run begins with the first group's values, which gain half a rank from each other value.
        doubled += from_first * (2 * place + 2 - firsts) + firsts
        ties += earlier * (earlier + 1)
    return 0.5 * doubled, 3 * ties


@kernel
def rank_sums(first: Floats, second: Floats) -> Floats:
    """Per gene: the two groups' sizes, the first's Mann-Whitney U, ties, difference of medians."""
    results = np.empty((len(first), 5))
    merged, taken = _scratch(first.shape[1] + second.shape[1])
    for gene in range(len(first)):
        m, n = _present(first, gene), _present(second, gene)
        rank_sum, results[gene, TIES] = _rank_sum(first[gene, :m], second[gene, :n], merged, taken)
        results[gene, FIRST], results[gene, SECOND] = m, n
        results[gene, STATISTIC] = rank_sum - 0.5 * m * (m + 1)
        results[gene, MEDIAN] = _median(first, gene, m) - _median(second, gene, n)
    return results


@kernel
def rank_sums_by_counting(block: Floats, order: Ints, m: int) -> tuple[Floats, Floats]:
    """``finite_means`` and ``rank_sums`` of an unsorted block, with ``order[:m]`` as first group.

    Every two samples are compared, for many genes at once, which beats sorting short rows.
    """
    means, results = np.empty(len(block)), np.empty((len(block), 5))
    tile = np.zeros((len(order), _LANES))
    for start in range(0, len(block), _LANES):
        n_lanes = min(_LANES, len(block) - start)
        for lane in range(n_lanes):
            for position in range(len(order)):
                tile[position, lane] = block[np.uint64(start + lane), np.uint64(order[position])]
        first, second = _count_group(tile[:m], tile[m:]), _count_group(tile[m:], tile[:m])
        for lane in range(n_lanes):
            gene = start + lane
            results[gene, FIRST], results[gene, SECOND] = first[0][lane], second[0][lane]
            results[gene, STATISTIC] = first[1][lane]
            results[gene, TIES] = first[2][lane] + second[2][lane]
            results[gene, MEDIAN] = first[3][lane] - second[3][lane]
            means[gene] = (first[4][lane] + second[4][lane]) / (first[5][lane] + second[5][lane])
    return means, results


@kernel
def _count_group(own: Floats, other: Floats) -> tuple[Floats, ...]:
    """By lane, a group's size, U, share of ties, median, and finite values' sum and count."""
    size, u, ties = np.zeros(_LANES), np.zeros(_LANES), np.zeros(_LANES)
    total, finite = np.zeros(_LANES), np.zeros(_LANES)
    low, high = np.full(_LANES, -math.inf), np.full(_LANES, -math.inf)
    across, within = np.empty(_LANES, np.int64), np.empty(_LANES, np.int64)
    for i in range(len(own)):
        for lane in range(_LANES):
            value = own[i, lane]
            size[lane] += 1.0 if value == value else 0.0
            finite[lane] += 1.0 if abs(value) < math.inf else 0.0
            total[lane] += value if abs(value) < math.inf else 0.0
    for i in range(len(own)):
        _count(own, i, other, across)
        _count(own, i, own, within)
        for lane in range(_LANES):
            below, equal = np.int32(across[lane]), np.int32(across[lane] >> 32)
            u[lane] += below + 0.5 * equal
            ties[lane] += max(float(np.int32(equal + (within[lane] >> 32))) ** 2 - 1.0, 0.0)
        for lane in range(_LANES):
            value, twice = own[i, lane], 2.0 * np.int32(within[lane])
            # The k-th value is the largest that has at most k below it.
            low[lane] = value if (twice < size[lane]) & (value > low[lane]) else low[lane]
            high[lane] = value if (twice <= size[lane]) & (value > high[lane]) else high[lane]
    for lane in range(_LANES):
        low[lane] = 0.5 * (low[lane] + high[lane]) if size[lane] else math.nan
    return size, u, ties, low, total, finite


@inline
def _count(own: Floats, i: int, rows: Floats, counts: Ints) -> None:
    """By lane, how many rows are below ``own[i]`` and how many equal, as ``count_window`` does."""
    for lane in range(_LANES):
        counts[lane] = _compare(rows[0, lane], own[i, lane]) if len(rows) % 2 else 0
    for j in range(len(rows) % 2, len(rows), 2):
        one, other = np.uint64(j), np.uint64(j + 1)
        for lane in range(_LANES):
            value = own[i, lane]
            counts[lane] += _compare(rows[one, lane], value) + _compare(rows[other, lane], value)


@inline
def _compare(value: float, pivot: float) -> int:
    return 1 if value < pivot else (_LOW_HALF + 1 if value == pivot else 0)


@kernel
def signed_ranks(differences: Floats, most_exact: int) -> tuple[Floats, Floats]:
    """Per gene: values that are not zero, zeros, the sum of the positive ranks, ties, median.

    Also the exact P(W <= w) and P(W >= w), (genes, 2), for genes that have ties or zeros and
    at most ``most_exact`` values. They are NaN for the others.
    """
    n_genes, width = differences.shape
    results, tails = np.empty((n_genes, 5)), np.full((n_genes, 2), math.nan)
    (merged, taken), sizes = _scratch(width), np.empty(width)
    for gene in range(n_genes):
        row, count = differences[gene], _present(differences, gene)
        n_negative = n_positive = 0
        for position in range(count):
            n_negative += row[position] < 0.0
            n_positive += row[position] > 0.0
        for position in range(n_negative):
            sizes[position] = -row[n_negative - 1 - position]
        positive, negative = row[count - n_positive : count], sizes[:n_negative]
        n = n_positive + n_negative
        rank_sum, ties = _rank_sum(positive, negative, merged, taken)
        results[gene, FIRST], results[gene, SECOND] = n, count - n
        results[gene, STATISTIC], results[gene, TIES] = rank_sum, ties
        results[gene, MEDIAN] = _median(differences, gene, count)
        if count <= most_exact and (ties > 0.0 or n < count):
            _merge(positive, negative, merged, taken)
            tails[gene, 0], tails[gene, 1] = _tied_tails(merged[:n], rank_sum)
    return results, tails


@kernel
def _tied_tails(sizes: Floats, rank_sum: float) -> tuple[float, float]:
    n = len(sizes)
    # Chances of each doubled rank sum, since average ranks may be halves.
    chances = np.zeros(n * (n + 1) + 1)
    chances[0] = 0.5**n
    start = top = 0
    for stop in range(1, n + 1):
        if stop == n or sizes[stop] != sizes[stop - 1]:
            doubled = start + stop + 1
            for _ in range(start, stop):
                for total in range(top, -1, -1):
                    chances[total + doubled] += chances[total]
                top += doubled
            start = stop
    observed = int(2 * rank_sum)
    return chances[: observed + 1].sum(), chances[observed:].sum()


@kernel
def look_up_tails(
    cumulative: Floats, stat: Floats, m: Floats, n: Floats, first: int, wanted: Bools, tails: Floats
) -> None:
    """Fill in both tails of the wanted genes that have the sizes of ``first``, and tick them off.

    ``cumulative`` is that of a symmetric distribution on the whole numbers from zero.
    """
    for gene in range(first, len(stat)):
        if wanted[gene] and m[gene] == m[first] and n[gene] == n[first]:
            observed, wanted[gene] = int(stat[gene]), False
            tails[gene, 0], tails[gene, 1] = cumulative[observed], cumulative[-1 - observed]


@vector_kernel
def finite_means(first: Floats, second: Floats) -> Floats:
    """Each gene's mean over the finite values of two blocks. The second may have no rows."""
    means = np.empty(len(first))
    for gene in range(len(first)):
        total, count = 0.0, 0
        for block in (first, second):
            for sample in range(block.shape[1] if len(block) else 0):
                finite = abs(block[gene, sample]) < math.inf
                total += block[gene, sample] if finite else 0.0
                count += finite
        means[gene] = total / count
    return means
