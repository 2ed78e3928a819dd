"""Samples that resemble another class than the one their label names."""

from functools import partial

import numpy as np
import pandas as pd

from fastexpr import engine, explore
from fastexpr.dataset import DataLike, Dataset
from fastexpr.errors import InputError
from fastexpr.qc.cohort import Cohort, codes_of_groups, members_of, prepare, spread
from fastexpr.qc.samples import MAD_TO_SD
from fastexpr_kernels.jit import Bools, Floats, Ints

#: Clustering takes the square of the samples, so in larger cohorts it sees a selection.
MOST_CLUSTERED = 1000
# In robust standard deviations: how far classes must lie apart, and a sample from its own.
_APART = 3.0
# A few samples can agree by chance, so their spread in silhouette width is at least this.
_LEAST_SD = 0.03
_BRANCH_PEERS = 3


def label_check(data: DataLike, group: str) -> pd.DataFrame:
    """Find mislabelled samples, by silhouette width and average-linkage clustering.

    Both use 1 - Pearson's r on the 2,000 most variable genes of the ``log_values``.

    Parameters
    ----------
    data
        Counts or normalised values, (genes, samples).
    group
        The sample column to check. At least two of its classes need two or more samples.

    Returns
    -------
    One row per sample. ``resembles`` is the class at the smallest mean distance, also for a sample
    without a label. ``width`` is the silhouette width, and ``neighbor`` the other class that it
    refers to. ``clusters_with`` is the commonest label in the sample's smallest branch with three
    others; above 1,000 samples only the suspects and a selection of each class are clustered.
    A sample is ``mislabelled`` if its width is negative, its class and the neighbor are clearly
    apart, and it lies outside its own class and among the neighbor's samples.

    Examples
    --------
    >>> import fastexpr as fx
    >>> data = fx.simulate.counts(2000, 12, log2fc=2)
    >>> data.samples.iloc[0, 0] = "treated"
    >>> label_check(data, "group").query("mislabelled")["resembles"].tolist()
    ['control']
    """
    cohort = prepare(data, group)
    if not has_classes(cohort):
        raise InputError(f"Checking {group!r} needs two classes with two or more samples each.")
    return check_labels(cohort)


def has_classes(cohort: Cohort) -> bool:
    """Whether there are labels that could be mixed up."""
    return cohort.labels is not None and codes_of_groups(cohort.labels, 2).max() > 0


def check_labels(cohort: Cohort) -> pd.DataFrame:
    """``label_check`` of a prepared cohort that ``has_classes``."""
    labels = cohort.labels
    assert labels is not None
    codes = codes_of_groups(labels, 2)
    names = labels.categories[np.unique(labels.codes[codes >= 0])]
    distances = _mean_distances(cohort.variable.matrix, codes)
    resembles = distances.argmin(axis=1)

    rows = np.flatnonzero(codes >= 0)
    own = distances[rows, codes[rows]]
    distances[rows, codes[rows]] = np.inf
    neighbors, widths = distances.argmin(axis=1), np.full(len(codes), np.nan)
    widths[rows] = _width(own, distances[rows, neighbors[rows]])
    distances[rows, codes[rows]] = own

    mislabelled = _misplaced(distances, codes, neighbors, widths < 0)
    branches = _branch_labels(cohort, np.array(labels.codes, np.int64), mislabelled)
    columns = {
        "resembles": pd.Categorical.from_codes(resembles, names),
        "width": widths,
        "neighbor": pd.Categorical.from_codes(np.where(codes >= 0, neighbors, -1), names),
        "clusters_with": pd.Categorical.from_codes(branches, labels.categories),
        "mislabelled": mislabelled,
    }
    table = cohort.for_all_samples(pd.DataFrame(columns, cohort.values.samples.index))
    return table.assign(mislabelled=table["mislabelled"].eq(True))


def representatives(codes: Ints, wanted: Bools, most: int) -> Ints:
    """At most so many samples: the wanted ones, up to half, and the rest evenly from each class."""
    if len(codes) <= most:
        return np.arange(len(codes))
    first = np.flatnonzero(wanted)[: most // 2]
    classes = members_of(codes + 1)
    turns = np.full(len(codes), np.inf)
    share = max(1, (most - len(first)) // int(np.count_nonzero(classes.sizes)))
    for code in np.flatnonzero(classes.sizes).tolist():
        members = classes[code]
        turns[members] = share
        picked = members[spread(len(members), share)]
        turns[picked] = np.arange(len(picked))
    turns[first] = -1
    return np.sort(np.argsort(turns, kind="stable")[:most])


def _mean_distances(values: engine.Matrix, codes: Ints) -> Floats:
    """(samples, classes), without the sample itself. A mean correlation needs only mean vectors."""
    sizes = np.bincount(codes[codes >= 0])
    work = partial(_class_sums, codes, len(sizes))
    sums = engine.map_samples(work, values, label="Class profiles", min_rows=len(sizes), light=True)
    compare = partial(_to_classes, sums, sizes, codes)
    return engine.map_samples(compare, values, label="Silhouettes", light=True)


def _to_unit_length(block: Floats) -> None:
    block -= block.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", block, block))[:, None]
    block *= 1 / np.where(lengths > 1e-9, lengths, np.inf)


def _class_sums(codes: Ints, n_classes: int, samples: slice, block: Floats) -> engine.Total:
    _to_unit_length(block)
    return engine.Total((codes[samples] == np.arange(n_classes)[:, None]) @ block)


def _to_classes(sums: Floats, sizes: Ints, codes: Ints, samples: slice, block: Floats) -> Floats:
    _to_unit_length(block)
    own = codes[samples, None] == np.arange(len(sizes))
    products = block @ sums.T - own * np.einsum("ij,ij->i", block, block)[:, None]
    return (1 - products / (sizes - own)).clip(0)


def _width(own: Floats, other: Floats) -> Floats:
    return (other - own) / np.maximum(own, other).clip(1e-12)


def _misplaced(distances: Floats, codes: Ints, neighbors: Ints, suspect: Bools) -> Bools:
    """Half the samples of classes that do not differ have negative widths, which means nothing."""
    classes, found = members_of(codes), np.zeros(len(codes), bool)
    for own, other in np.unique(np.column_stack([codes, neighbors])[suspect], axis=0):
        ours, theirs = (
            _width(distances[rows, own], distances[rows, other])
            for rows in (classes[own], classes[other])
        )
        home, away = np.median(ours), np.median(theirs)
        deviations = np.abs(np.concatenate([ours - home, theirs - away]))
        margin = _APART * max(MAD_TO_SD * np.median(deviations), _LEAST_SD)
        gap = home - away
        # A failed sample is far from everything, so it lies midway and not among the others.
        limit = min(home - margin, away + gap / 2, away + max(margin, gap / 4))
        if gap >= margin:
            found[classes[own]] |= (ours < limit) & (neighbors[classes[own]] == other)
    return found & suspect


def _branch_labels(cohort: Cohort, codes: Ints, suspects: Bools) -> Ints:
    """The commonest label of the others in each sample's first branch that has enough of them."""
    rows = representatives(codes, suspects, MOST_CLUSTERED)
    values = cohort.variable.select(samples=rows).to_numpy()
    varied = np.ptp(values, axis=0) > 0  # A constant sample has no correlation.
    rows, found = rows[varied], np.full(len(codes), -1)
    if len(rows) < 2:
        return found
    chosen = Dataset(values.compress(varied, axis=1), scale="log2")
    tree = explore.hierarchical(chosen, "pearson", "average")
    enough = min(_BRANCH_PEERS, np.bincount(codes[codes >= 0]).max() - 1)
    branches = [([row], {int(codes[row]): 1}) for row in rows.tolist()]
    for left, right in tree.linkage[:, :2].astype(np.intp).tolist():
        waiting, labels = branches[left][0] + branches[right][0], branches[left][1]
        for code, count in branches[right][1].items():
            labels[code] = labels.get(code, 0) + count
        if waiting and sum(labels.values()) > enough:
            for row in waiting:
                own = int(codes[row])
                others = {
                    code: n - (code == own) for code, n in labels.items() if n > (code == own)
                }
                found[row] = max(others, key=lambda code: (code >= 0, others[code]))
            waiting = []
        branches.append((waiting, labels))
    return found
