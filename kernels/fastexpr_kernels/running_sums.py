"""The extremes of GSEA's running sum, for given sets and for random ones.

A ranking is three arrays by rank: positive ``weights``, and the ``starts`` and ``ends`` of the run
of tied scores that each rank is in. The sum is read only between runs, so ties have no order.
"""

import numpy as np

from fastexpr_kernels.jit import Floats, Ints, inline, kernel, vector_kernel
from fastexpr_kernels.simd import trailing_zeros

#: Enrichment scores this close are the same score, rounded differently.
ROUNDING = 1e-11
_TOP_BIT = np.int64(-(2**63))


@kernel
def set_extremes(
    order: Ints, weights: Floats, starts: Ints, ends: Ints, bounds: Ints, sets: Ints, sizes: Ints
) -> tuple[Floats, Floats]:
    """The highest and lowest running sum of each set.

    Gene ``order[rank]`` is in ``sets[bounds[gene] : bounds[gene + 1]]``.
    """
    n_genes = len(order)
    # A row for each set: step per weight, step per miss, sum without the misses, peak, trough.
    state = np.zeros((len(sizes), 5))
    for rank in range(n_genes):
        weight = weights[rank]
        for member in sets[bounds[order[rank]] : bounds[order[rank] + 1]]:
            state[np.uint64(member), 0] += weight
    state[:, 0], state[:, 1] = 1.0 / state[:, 0], 1.0 / (n_genes - sizes)
    for rank in range(n_genes):
        weight, start, end = weights[rank], float(starts[rank]), float(ends[rank])
        for member in sets[bounds[order[rank]] : bounds[order[rank] + 1]]:
            row = np.uint64(member)
            miss, before = state[row, 1], state[row, 2]
            after = before + (weight * state[row, 0] + miss)
            state[row, 2] = after
            state[row, 3] = max(state[row, 3], after - end * miss)
            state[row, 4] = min(state[row, 4], before - start * miss)
    return state[:, 3].copy(), state[:, 4].copy()


@kernel
def leading_edges(
    weights: Floats, starts: Ints, ends: Ints, bounds: Ints, ranks: Ints, scores: Floats
) -> tuple[Ints, Ints]:
    """The members of each set, from its end of the ranking until its score is first reached.

    Set s has the ascending ``ranks[bounds[s] : bounds[s + 1]]``, and the result has that form.
    """
    n_genes, edges, edge_bounds = len(weights), np.empty_like(ranks), np.zeros_like(bounds)
    for s in range(len(scores)):
        members, at = ranks[bounds[s] : bounds[s + 1]], edge_bounds[s]
        total, ahead, size = weights[members].sum(), 0.0, len(members)
        for i in range(size if abs(scores[s]) > ROUNDING else 0):
            rank = members[i if scores[s] > 0 else size - 1 - i]
            passed = ends[rank] if scores[s] > 0 else n_genes - starts[rank]
            ahead += weights[rank]
            edges[at] = rank
            at += 1
            if ahead / total - (passed - i - 1) / (n_genes - size) >= abs(scores[s]) - ROUNDING:
                break
        edge_bounds[s + 1] = at
    return edges[: edge_bounds[-1]], edge_bounds


@kernel
def random_extremes(
    weights: Floats, starts: Ints, ends: Ints, sizes: Ints, seeds: Ints
) -> tuple[Floats, Floats]:
    """Peaks and troughs of random sets, (seeds, sizes), for sizes in descending order.

    The sets of one seed are the first genes of one draw, so a single walk serves all the sizes.
    """
    n_genes, n_sizes, largest = len(weights), len(sizes), sizes[0]
    peaks, troughs = np.zeros((len(seeds), n_sizes)), np.zeros((len(seeds), n_sizes))
    reach = n_sizes - np.searchsorted(sizes[::-1], np.arange(largest), side="right")
    taken, members, totals = empty_bitmap(n_genes), np.empty(largest, np.int64), np.empty(largest)
    reach_of, occupied = np.empty(n_genes, np.int64), np.empty(len(taken) + 1, np.int64)
    misses, hits, sums = 1.0 / (n_genes - sizes), np.empty(n_sizes), np.empty(n_sizes)
    for draw in range(len(seeds)):
        draw_set(np.uint64(seeds[draw]), n_genes, taken, members)
        total = 0.0
        for i in range(largest):
            total += weights[members[i]]
            totals[i], reach_of[members[i]] = total, reach[i]
        for s in range(n_sizes):
            hits[s], sums[s] = 1.0 / totals[sizes[s] - 1], 0.0
        drain_in_order(taken, occupied, members)
        peak, trough = peaks[draw], troughs[draw]
        for rank in members:
            step = weights[rank], float(starts[rank]), float(ends[rank])
            _advance(reach_of[rank], *step, hits, misses, sums, peak, trough)
    return peaks, troughs


@vector_kernel
def _advance(
    n_sizes: int,
    weight: float,
    start: float,
    end: float,
    hits: Floats,
    misses: Floats,
    sums: Floats,
    peaks: Floats,
    troughs: Floats,
) -> None:
    """Pass one member in the sets of the first sizes."""
    for s in range(n_sizes):
        before, miss, peak, trough = sums[s], misses[s], peaks[s], troughs[s]
        after = before + (weight * hits[s] + miss)
        sums[s] = after
        peaks[s] = max(peak, after - end * miss)
        troughs[s] = min(trough, before - start * miss)


@inline
def next_random(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The next state and 64 random bits, by SplitMix64 (Steele, Lea and Flood 2014)."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))


@inline
def below(bits: np.uint64, limit: int | np.int64) -> np.uint64:
    """A whole number under ``limit``, from the high half of some random bits."""
    return ((bits >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32)


@inline
def empty_bitmap(n_genes: int) -> Ints:
    """A bit for each rank."""
    return np.zeros(n_genes // 64 + 1, np.int64)


@inline
def is_taken(taken: Ints, rank: np.uint64) -> int:
    """The bit of a rank."""
    return (taken[rank >> np.uint64(6)] >> np.int64(rank & np.uint64(63))) & 1


@inline
def flip(taken: Ints, rank: np.uint64, whether: int | np.int64) -> None:
    """Invert the bit of a rank if ``whether`` is one."""
    taken[rank >> np.uint64(6)] ^= whether << np.int64(rank & np.uint64(63))


@kernel
def draw_set(state: np.uint64, n_genes: int, taken: Ints, members: Ints) -> np.uint64:
    """Fill ``members`` with distinct random ranks, mark them, and return the generator's state."""
    drawn = 0
    while drawn < len(members):
        state, bits = next_random(state)
        rank = below(bits, n_genes)
        new = 1 - is_taken(taken, rank)
        flip(taken, rank, new)
        members[drawn] = rank
        drawn += new
    return state


@inline
def drain_in_order(taken: Ints, occupied: Ints, members: Ints) -> None:
    """Sort the marked ranks, of which there must be some, into ``members`` and unmark them.

    ``occupied`` is scratch.
    """
    n_words = at = np.uint64(0)
    for word in range(len(taken)):
        occupied[n_words] = word
        n_words += np.uint64(taken[word] != 0)
    for i in range(n_words - np.uint64(1)):
        word = occupied[i]
        bits = taken[np.uint64(word)]
        while bits:
            # Four at a time spares a branch on each. The next word overwrites any surplus.
            for _ in range(4):
                members[at] = 64 * word + trailing_zeros(bits | _TOP_BIT)
                at += np.uint64(bits != 0)
                bits &= bits - 1
    word = occupied[n_words - np.uint64(1)]
    bits = taken[np.uint64(word)]
    while bits:
        members[at] = 64 * word + trailing_zeros(bits)
        at += np.uint64(1)
        bits &= bits - 1
    taken[:] = 0
