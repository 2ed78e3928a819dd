"""The steps of hierarchical clustering that would be slow in Python."""

import math

import numpy as np

from fastexpr_kernels.jit import Floats, Ints, kernel

SINGLE, AVERAGE, COMPLETE = range(3)


@kernel
def condense(tile: Floats, top: int, left: int, n: int, condensed: Floats) -> None:
    """Copy the part of a tile above the diagonal into SciPy's condensed layout for ``n`` items."""
    for i in range(len(tile)):
        row = top + i
        start = row * n - row * (row + 3) // 2 - 1 + left
        for j in range(max(0, row + 1 - left), tile.shape[1]):
            condensed[start + j] = tile[i, j]


@kernel
def nearest_cluster(
    row: Floats, owners: Ints, sizes: Ints, own: int, linkage: int
) -> tuple[int, float]:
    """The cluster nearest to ``own``, and its distance. ``row`` holds that of ``own`` to each item.

    ``owners`` gives each item's cluster, and ``sizes`` is zero for clusters that no longer exist.
    """
    linked = np.full(len(row), math.inf if linkage == SINGLE else 0.0)
    for item in range(len(row)):
        at = np.uint64(owners[item])
        if linkage == AVERAGE:
            linked[at] += row[item]
        elif linkage == SINGLE:
            linked[at] = min(linked[at], row[item])
        else:
            linked[at] = max(linked[at], row[item])
    best, least = -1, math.inf
    for cluster in range(len(row)):
        distance = linked[cluster] / sizes[cluster] if linkage == AVERAGE else linked[cluster]
        if (distance < least) & (sizes[cluster] > 0) & (cluster != own):
            best, least = cluster, distance
    return best, least


@kernel
def number_merges(merges: Floats) -> None:
    """Turn rows of (an item, an item, height, anything), by rising height, into SciPy's linkage."""
    n = len(merges) + 1
    parents, sizes = np.arange(2 * n - 1), np.ones(2 * n - 1)
    for step in range(n - 1):
        first, second = _root(parents, int(merges[step, 0])), _root(parents, int(merges[step, 1]))
        parents[first] = parents[second] = n + step
        sizes[n + step] = sizes[first] + sizes[second]
        merges[step, 0], merges[step, 1] = min(first, second), max(first, second)
        merges[step, 3] = sizes[n + step]


@kernel
def _root(parents: Ints, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def branches(children: Ints, n: int) -> Ints:
    """For each of ``n`` items, the highest node above it after these merges, (merges, 2)."""
    tops = np.arange(n + len(children))
    for step in range(len(children) - 1, -1, -1):
        tops[children[step, 0]] = tops[children[step, 1]] = tops[n + step]
    return tops[:n]


@kernel
def clade_keys(children: Ints, keys: np.ndarray) -> np.ndarray:
    """For each merge, (merges, 2), the wrapping sum of the unsigned keys of the items below it."""
    sums = np.concatenate((keys, np.zeros(len(children), keys.dtype)))
    for step in range(len(children)):
        sums[len(keys) + step] = sums[children[step, 0]] + sums[children[step, 1]]
    return sums[len(keys) :]


@kernel
def add_by_cluster(block: Floats, clusters: Ints, sums: Floats) -> None:
    """Add each column of the block to the column of ``sums`` that ``clusters`` names."""
    for i in range(len(block)):
        for j in range(len(clusters)):
            sums[i, np.uint64(clusters[j])] += block[i, j]


@kernel
def add_to_rows(block: Floats, clusters: Ints, sums: Floats) -> None:
    """Add each row of the block to the row of ``sums`` that ``clusters`` names."""
    for i in range(len(block)):
        row, total = block[i], sums[clusters[i]]
        for j in range(len(row)):
            total[j] += row[j]
