"""t statistics under many relabellings, and the step-down max-T counts.

The inputs are sums over the first group of each relabelling, (genes, relabellings).
With sign flips they are signed sums over all the samples.
"""

import math

import numpy as np

from fastexpr_kernels.jit import Bools, Floats, Ints, inline, kernel
from fastexpr_kernels.simd import trailing_zeros

#: How the variance is estimated.
SIGN_FLIPS, POOLED, UNEQUAL = 0, 1, 2
ANY_SIZE = -1
#: Rows of a staircase.
RELABELLING, RANK, SCORE = 0, 1, 2
_MASK_BITS = 64


@inline
def _fill_statistics(
    kind: int,
    gene: int,
    sums: Floats,
    squares: Floats,
    counts: Floats,
    totals: Floats,
    effects: Floats,
    variances: Floats,
) -> None:
    """One gene's effects and their variances. ``totals`` holds its count and sum of squares."""
    n, total_squares = totals[gene, 0], totals[gene, 1]
    if kind == SIGN_FLIPS:
        inverse, scale = 1.0 / n, 1.0 / (n * (n - 1.0))
        for b in range(len(effects)):
            effects[b] = sums[gene, b] * inverse
            variances[b] = max(total_squares - sums[gene, b] * effects[b], 0.0) * scale
    elif counts.shape[1] == 1:
        # Without missing values the group sizes are fixed, so the divisions leave the loop.
        sizes = _size_terms(kind, counts[gene, 0], n)
        for b in range(len(effects)):
            first = squares[gene, b] if kind == UNEQUAL else 0.0
            effects[b], variances[b] = _two_groups(sums[gene, b], first, total_squares, sizes)
    else:
        for b in range(len(effects)):
            sizes = _size_terms(kind, counts[gene, b], n)
            first = squares[gene, b] if kind == UNEQUAL else 0.0
            effects[b], variances[b] = _two_groups(sums[gene, b], first, total_squares, sizes)


@inline
def _size_terms(kind: int, m: float, total: float) -> tuple[float, float, float, float]:
    """The inverse group sizes, and what each group's squares add to the effect's variance."""
    n = total - m
    a, b = 1.0 / m, 1.0 / n
    if kind == UNEQUAL:
        return (a if min(m, n) >= 2.0 else math.nan), b, a / (m - 1.0), b / (n - 1.0)
    weight = (a + b) / (total - 2.0)
    return (a if min(m, n) >= 1.0 else math.nan), b, weight, weight


@inline
def _two_groups(
    total: float, squares: float, all_squares: float, sizes: tuple[float, float, float, float]
) -> tuple[float, float]:
    # The gene is centred, so the second group sums to -total.
    first = squares - total * total * sizes[0]
    second = (all_squares - squares) - total * total * sizes[1]
    variance = first * sizes[2] + second * sizes[3]
    return total * (sizes[0] + sizes[1]), 0.0 if variance < 0.0 else variance


@kernel
def moderated_statistics(
    kind: int, sums: Floats, squares: Floats, counts: Floats, totals: Floats, fudge: float
) -> Floats:
    """Replace ``sums`` by effect / (standard error + fudge), or zero where there is none."""
    n_genes, n_relabellings = sums.shape
    effects, variances = np.empty(n_relabellings), np.empty(n_relabellings)
    for gene in range(n_genes):
        _fill_statistics(kind, gene, sums, squares, counts, totals, effects, variances)
        for b in range(n_relabellings):
            value = effects[b] / (math.sqrt(variances[b]) + fudge)
            sums[gene, b] = 0.0 if math.isnan(value) else value
    return sums


@kernel
def max_t_block(
    kind: int,
    sums: Floats,
    squares: Floats,
    counts: Floats,
    totals: Floats,
    side: float,
    df: float,
    thresholds: Floats,
    ranks: Ints,
    weakest_first: Ints,
) -> tuple[Ints, Ints, Floats]:
    """Per gene, the relabellings that reach its threshold and that have a score; and a staircase.

    A score is t |t| / (t**2 + df), which orders as t does but needs no root and stays within
    [-1, 1]. It is multiplied by ``side``, or is absolute if that is 0.

    Step-down max-T needs, for each relabelling and gene, the top score among that gene and all
    weaker ones. The staircase, (3, steps), lists by rank only the places where that rises, so
    genes can be read in any order. A score below its own gene's threshold is below those of all
    stronger genes too, and is left out.
    """
    n_genes, n_relabellings = sums.shape
    reached, scored = np.zeros(n_genes, np.int64), np.zeros(n_genes, np.int64)
    scores, variances = np.empty(n_relabellings), np.empty(n_relabellings)
    best = np.full(n_relabellings, -math.inf)
    steps, n_steps = np.empty((3, 16 * n_relabellings)), 0
    for gene in weakest_first:
        _fill_statistics(kind, gene, sums, squares, counts, totals, scores, variances)
        threshold, n_reached, n_scored = thresholds[gene], 0, 0
        for b in range(n_relabellings):
            effect = scores[b]
            signed = side * effect if side else abs(effect)
            score = signed * abs(effect) / (effect * effect + df * variances[b])
            n_reached += score >= threshold
            n_scored += score == score
            scores[b] = score if score >= threshold else -math.inf
        reached[gene], scored[gene] = n_reached, n_scored
        if n_steps + n_relabellings > steps.shape[1]:
            steps = np.concatenate((steps, steps), axis=1)
        n_steps = _add_steps(steps, n_steps, scores, best, ranks[gene])
    return reached, scored, steps[:, :n_steps].copy()


@kernel
def _add_steps(steps: Floats, n_steps: int, scores: Floats, best: Floats, rank: int) -> int:
    for start in range(0, len(scores), _MASK_BITS):
        # Testing a run at once vectorises, and few scores rise.
        mask = 0
        for i in range(min(_MASK_BITS, len(scores) - start)):
            mask |= (scores[np.uint64(start + i)] > best[np.uint64(start + i)]) << i
        while mask:
            b = start + trailing_zeros(mask)
            mask &= mask - 1
            steps[RELABELLING, n_steps], steps[RANK, n_steps] = b, rank
            steps[SCORE, n_steps] = best[b] = scores[b]
            n_steps += 1
    return n_steps


@kernel
def merge_staircases(first: Floats, second: Floats, n_relabellings: int) -> Floats:
    """The staircase of two sets of genes together."""
    m, n = first.shape[1], second.shape[1]
    steps, best = np.empty((3, m + n)), np.full(n_relabellings, -math.inf)
    i = j = n_steps = 0
    while i < m or j < n:
        if j == n or (i < m and first[RANK, i] < second[RANK, j]):
            b, rank, score = first[RELABELLING, i], first[RANK, i], first[SCORE, i]
            i += 1
        else:
            b, rank, score = second[RELABELLING, j], second[RANK, j], second[SCORE, j]
            j += 1
        steps[RELABELLING, n_steps], steps[RANK, n_steps], steps[SCORE, n_steps] = b, rank, score
        n_steps += score > best[int(b)]
        best[int(b)] = max(best[int(b)], score)
    return steps[:, :n_steps].copy()


@kernel
def step_down_counts(steps: Floats, thresholds: Floats, n_relabellings: int) -> Ints:
    """By rank, the relabellings in which that gene or a weaker one reaches its threshold.

    ``thresholds`` are in rank order, which is ascending.
    """
    changes, covered = np.zeros(len(thresholds) + 1, np.int64), np.zeros(n_relabellings, np.int64)
    for step in range(steps.shape[1]):
        b = int(steps[RELABELLING, step])
        start = max(int(steps[RANK, step]), covered[b])
        stop = np.searchsorted(thresholds, steps[SCORE, step], side="right")
        if stop > start:
            changes[start] += 1
            changes[stop] -= 1
            covered[b] = stop
    return np.cumsum(changes[:-1])


@kernel
def draw_subsets(rng: np.random.Generator, members: Bools, size: int) -> None:
    """Make each row a random subset of ``size`` samples or, for ``ANY_SIZE``, toss coins."""
    n_subsets, width = members.shape
    for subset in range(n_subsets):
        wanted = size
        for sample in range(width):
            uniform = rng.random()
            chosen = uniform < 0.5 if size == ANY_SIZE else uniform * (width - sample) < wanted
            members[subset, sample] = chosen
            wanted -= chosen


@kernel
def count_below(points: Floats, rows: Floats) -> Ints:
    """How many values, in all the rows together, lie below each point. All are ascending."""
    changes = np.zeros(len(points) + 1, np.int64)
    for row in rows:
        point = 0
        for value in row:
            while point < len(points) and points[point] <= value:
                point += 1
            changes[point] += 1
    return np.cumsum(changes[:-1])
