"""How far each sample lies from its peers, without ever comparing all pairs. NaN is skipped."""

import numpy as np

from fastexpr_kernels.bucket_ranks import average_ranks
from fastexpr_kernels.jit import Floats, Ints, inline, kernel
from fastexpr_kernels.selection import row_quantiles

#: Hoeffding's D is defined from this many pairs on.
FEWEST_PAIRS = 5


@kernel
def compare_with_peers(
    block: Floats, order: Ints, bounds: Ints, centres: Floats, scales: Floats, floor: float
) -> tuple[Floats, Floats]:
    """Each gene's median in each group, NaN unless above ``floor``, and four sums per sample.

    Group g is the columns ``order[bounds[g] : bounds[g + 1]]``. The sums are over the genes: the
    mean absolute difference from the peers, where the median counts, and the number of such genes;
    then the mean product with the peers, of ``(value - centre) * scale``, and that number of genes.
    """
    n_genes = len(block)
    medians, sums = np.empty((n_genes, len(bounds) - 1)), np.zeros((4, block.shape[1]))
    for group in range(len(bounds) - 1):
        members = order[bounds[group] : bounds[group + 1]]
        size = len(members)
        values, ranks = np.empty((n_genes, size)), np.empty((n_genes, size))
        own, standard, by_rank = np.zeros((4, size)), np.empty(size), np.empty(2 * size + 1)
        for gene in range(n_genes):
            for i in range(size):
                values[gene, i] = ranks[gene, i] = block[gene, np.uint64(members[i])]
        middle, counts = row_quantiles(values, 0.5), average_ranks(ranks)
        for gene in range(n_genes):
            expressed = middle[gene] > floor
            medians[gene, group] = middle[gene] if expressed else np.nan
            if counts[gene] < 2:
                continue
            if expressed:
                _add_differences(values[gene], ranks[gene], counts[gene], by_rank, own)
            for i in range(size):
                sample = np.uint64(members[i])
                standard[i] = (values[gene, i] - centres[sample]) * scales[sample]
            _add_products(standard, counts[gene], own)
        for row in range(4):
            for i in range(size):
                sums[row, members[i]] = own[row, i]
    return medians, sums


@inline
def _add_differences(values: Floats, ranks: Floats, n: int, by_rank: Floats, sums: Floats) -> None:
    """A value's differences from all others follow from its rank and the sum of those below."""
    by_rank[:] = 0.0
    for i in range(len(values)):
        if not np.isnan(values[i]):
            by_rank[np.uint64(np.int64(2 * ranks[i]))] += values[i]
    total = 0.0
    for place in range(len(by_rank)):
        tied = by_rank[place]
        by_rank[place] = 2 * total + tied
        total += tied
    share = 1 / (n - 1)
    for i in range(len(values)):
        if not np.isnan(values[i]):
            above_less_below = total - by_rank[np.uint64(np.int64(2 * ranks[i]))]
            sums[0, i] += (values[i] * (2 * ranks[i] - n - 1) + above_less_below) * share
            sums[1, i] += 1


@inline
def _add_products(values: Floats, n: int, sums: Floats) -> None:
    total, share = 0.0, 1 / (n - 1)
    for value in values:
        total += 0.0 if np.isnan(value) else value
    for i in range(len(values)):
        present = not np.isnan(values[i])
        sums[2, i] += values[i] * (total - values[i]) * share if present else 0.0
        sums[3, i] += present


@kernel
def compare_with_reference(
    block: Floats, references: Floats, groups: Ints, start: float, step: float, n_points: int
) -> tuple[Floats, Floats]:
    """Each row's distribution function on a grid, and Hoeffding's D of its MA plot.

    A row is set against ``references[groups[row]]``, on the columns where both have a value. The
    grid is ``start + step * arange(n_points)``, and the shares are of values strictly below it.
    """
    shares, dependence = np.full((len(block), n_points), np.nan), np.full(len(block), np.nan)
    pairs = np.empty((2, block.shape[1]))
    for row in range(len(block)):
        if groups[row] < 0:
            continue
        reference, counts, n = references[groups[row]], np.zeros(n_points + 1), 0
        for column in range(block.shape[1]):
            value, usual = block[row, column], reference[column]
            pairs[0, column], pairs[1, column] = value + usual, value - usual
            if not np.isnan(value - usual):
                counts[int(min(max((value - start) / step + 1, 0.0), n_points))] += 1
                n += 1
        below = 0.0
        for point in range(n_points):
            below += counts[point]
            shares[row, point] = below / n
        if n >= FEWEST_PAIRS:
            average_ranks(pairs)
            dependence[row] = hoeffding(pairs[0], pairs[1], n)
    return shares, dependence


@kernel
def hoeffding(x_ranks: Floats, y_ranks: Floats, n: int) -> float:
    """Thirty times Hoeffding's (1948) D, from n pairs of average ranks. The other pairs are NaN.

    It is near 0 for independent values and 1 for a monotone relation. A tie counts as a half.
    """
    # Tied values have the same whole part of their rank, and no other value has it.
    ends, ordered = np.zeros(n + 2, np.int64), np.empty(n)
    for rank in x_ranks:
        if not np.isnan(rank):
            ends[int(rank) + 1] += 1
    for place in range(n + 1):
        ends[place + 1] += ends[place]
    for i in range(len(x_ranks)):
        if not np.isnan(x_ranks[i]):
            ordered[ends[int(x_ranks[i])]] = y_ranks[i]
            ends[int(x_ranks[i])] += 1

    tree, seen, lower = np.zeros(n + 1, np.int64), np.zeros(n + 1, np.int64), np.empty(n)
    first = second = third = 0.0
    for place in range(1, n + 1):
        start, stop = ends[place - 1], ends[place]
        for i in range(start, stop):
            lower[i] = _count_below(tree, seen, int(ordered[i]))
        for i in range(start, stop):
            node = int(ordered[i])
            seen[node] += 1
            while node <= n:
                tree[np.uint64(node)] += 1
                node += node & -node
        for i in range(start, stop):
            q, r, s = lower[i], (start + stop + 1) / 2, ordered[i]
            if stop - start > 1:
                q = (q + _count_below(tree, seen, int(s))) / 2 - 0.25
            first += q * (q - 1)
            second += (r - 1) * (r - 2) * (s - 1) * (s - 2)
            third += (r - 2) * (s - 2) * q
    size = float(n)
    total = (size - 2) * (size - 3) * first + second - 2 * (size - 2) * third
    return 30 * total / (size * (size - 1) * (size - 2) * (size - 3) * (size - 4))


@inline
def _count_below(tree: Ints, seen: Ints, place: int) -> float:
    """The entries of a Fenwick tree before a place, and half of those at it."""
    count, node = 0, place - 1
    while node > 0:
        count += tree[np.uint64(node)]
        node &= node - 1
    return count + 0.5 * seen[place]
