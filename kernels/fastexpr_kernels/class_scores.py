"""How well each gene of a block, (genes, samples), separates classes, in each of some folds.

A fold's score comes from the samples outside it. Samples of fold -1 are never left out. Results
are (folds, lists, genes), and NaN for a gene with any value that is not finite.
"""

import math

import numpy as np

from fastexpr_kernels.jit import Floats, Ints, inline, kernel
from fastexpr_kernels.moments import COUNT, MEAN, SQUARES, group_moments

#: What ``cut_scores`` measures.
INFORMATION_GAIN, GAIN_RATIO, CHI_SQUARE = 0, 1, 2

# Entropies are summed in fixed point, so that equal tables tie exactly however they were reached.
_UNIT = 2.0**32


@inline
def _pool(first: Floats, i: int, second: Floats, j: int, out: Floats, k: int) -> float:
    """Merge two rows of moments into a third. Returns the squares between the two."""
    count = first[i, COUNT] + second[j, COUNT]
    share = second[j, COUNT] / count if count else 0.0
    gap = second[j, MEAN] - first[i, MEAN]
    between = gap * gap * share * first[i, COUNT]
    out[k, SQUARES] = first[i, SQUARES] + second[j, SQUARES] + between
    out[k, MEAN] = first[i, MEAN] + gap * share
    out[k, COUNT] = count
    return between


@kernel
def _all_but_each(parts: Floats, rest: Floats) -> None:
    """Row i of ``rest`` gets every part but i, and the next row after the last gets them all.

    Merging from both ends subtracts nothing, so a gene that is constant in the rest stays so.
    """
    n_parts = len(parts)
    rest[0] = 0.0
    for part in range(n_parts):
        _pool(rest, part, parts, part, rest, part + 1)
    rest[n_parts + 1] = 0.0
    for part in range(n_parts - 1, -1, -1):
        _pool(rest, part, rest, n_parts + 1, rest, part)
        _pool(rest, n_parts + 1, parts, part, rest, n_parts + 1)


@inline
def _deviation(moments: Floats, row: int) -> float:
    return math.sqrt(max(moments[row, SQUARES], 0.0) / max(moments[row, COUNT] - 1.0, 1.0))


@kernel
def moment_scores(
    block: Floats,
    order: Ints,
    bounds: Ints,
    cell_folds: Ints,
    class_bounds: Ints,
    n_folds: int,
    fisher: bool,
) -> Floats:
    """Fisher scores, in one list, or each class's signal-to-noise ratio against all the others.

    ``order`` and ``bounds`` group the samples into cells of one class and one fold, none empty.
    Class c has the cells from ``class_bounds[c]`` up to ``class_bounds[c + 1]``.
    """
    moments, n_classes = group_moments(block, order, bounds)[1], len(class_bounds) - 1
    scores = np.full((n_folds, 1 if fisher else n_classes, len(block)), math.nan)
    training, rest = np.empty((n_folds, n_classes, 3)), np.empty((len(bounds) + 1, 3))
    rows = np.empty((n_classes, n_folds), np.int64)
    for label in range(n_classes):
        rows[label] = class_bounds[label + 1] - class_bounds[label]
        for cell in range(class_bounds[label], class_bounds[label + 1]):
            if cell_folds[cell] >= 0:
                rows[label, cell_folds[cell]] = cell - class_bounds[label]
    for gene in range(len(block)):
        if moments[gene, :, COUNT].sum() < len(order):
            continue
        for label in range(n_classes):
            _all_but_each(moments[gene, class_bounds[label] : class_bounds[label + 1]], rest)
            for fold in range(n_folds):
                for field in range(3):
                    training[fold, label, field] = rest[rows[label, fold], field]
        for fold in range(n_folds):
            classes = training[fold]
            if fisher:
                rest[0] = between = within = 0.0
                for label in range(n_classes):
                    between += _pool(rest, 0, classes, label, rest, 0)
                    within += max(classes[label, SQUARES], 0.0)
                scores[fold, 0, gene] = between / within if between else 0.0
                continue
            _all_but_each(classes, rest)
            for label in range(n_classes):
                signal = classes[label, MEAN] - rest[label, MEAN]
                noise = _deviation(classes, label) + _deviation(rest, label)
                scores[fold, label, gene] = signal / noise if signal else 0.0
    return scores


@kernel
def entropy_table(n_samples: int) -> Ints:
    """n log2(n) for every count up to ``n_samples``, as ``cut_scores`` takes it."""
    table = np.zeros(n_samples + 1, np.int64)
    for count in range(2, n_samples + 1):
        table[count] = round(count * math.log2(count) * _UNIT)
    return table


@kernel
def cut_scores(
    block: Floats,
    ascending: Ints,
    labels: Ints,
    folds: Ints,
    sizes: Ints,
    table: Ints,
    measure: int,
) -> Floats:
    """A measure, in one list, of the lowest cut into low and high that gains most information.

    ``ascending`` is the block's ``argsort``, ``labels`` and ``folds`` number each sample's class
    and fold, and ``sizes``, (folds, classes), counts the samples outside each fold.
    """
    n_samples = block.shape[1]
    scores = np.full((len(sizes), 1, len(block)), math.nan)
    values, classes = np.empty(n_samples + 1), np.empty(n_samples + 1, np.uint64)
    below = np.empty(sizes.shape[1], np.int64)
    for gene in range(len(block)):
        # NaN sorts last, so the ends show every value that is not finite.
        if not math.isfinite(block[gene, ascending[gene, 0]] - block[gene, ascending[gene, -1]]):
            continue
        for fold in range(len(sizes)):
            n = 0
            for rank in range(n_samples):
                sample = np.uint64(ascending[gene, rank])
                values[np.uint64(n)], classes[np.uint64(n)] = block[gene, sample], labels[sample]
                n += folds[sample] != fold
            gain, cut = _best_cut(values[:n], classes, sizes[fold], table, below)
            if measure == INFORMATION_GAIN or not cut:
                scores[fold, 0, gene] = gain / (_UNIT * n)
            elif measure == GAIN_RATIO:
                scores[fold, 0, gene] = gain / (table[n] - table[cut] - table[n - cut])
            else:
                scores[fold, 0, gene] = _chi_square(classes[:cut], n, sizes[fold], below)
    return scores


@kernel
def _best_cut(
    values: Floats, classes: Ints, sizes: Ints, table: Ints, below: Ints
) -> tuple[int, int]:
    """The gain, times the samples, and the samples below the cut, which never parts equals."""
    n, change, best, cut = len(values), 0, 0, 0
    below[:] = 0
    for count in range(1, n):
        label = classes[np.uint64(count - 1)]
        low, high = below[label], sizes[label] - below[label]
        below[label] = low + 1
        change += table[np.uint64(low + 1)] - table[np.uint64(low)]
        change += table[np.uint64(high - 1)] - table[np.uint64(high)]
        gain = change + table[np.uint64(n)] - table[np.uint64(count)] - table[np.uint64(n - count)]
        if gain > best and values[np.uint64(count - 1)] < values[np.uint64(count)]:
            best, cut = gain, count
    return best, cut


@kernel
def _chi_square(low_classes: Ints, n: int, sizes: Ints, below: Ints) -> float:
    below[:] = 0
    for label in low_classes:
        below[label] += 1
    cut, total = len(low_classes), 0.0
    for label in range(len(sizes)):
        total += float(below[label] * n - sizes[label] * cut) ** 2 / sizes[label]
    return total / (cut * (n - cut))
