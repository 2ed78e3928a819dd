"""k-means clustering by scikit-learn, and the figure of merit for choosing k."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, as_dataset
from fastexpr.errors import InputError, own_warning_filters
from fastexpr.explore.items import Between, Items, require_memory
from fastexpr.explore.points import (
    Geometry,
    as_points,
    condensed,
    from_squared_distances,
    is_wide,
    items_to_centre,
    squared_distances,
    weighted_means,
)
from fastexpr.io.request import optional
from fastexpr.limits import require_seed, require_whole
from fastexpr_kernels.clusters import add_by_cluster
from fastexpr_kernels.jit import Floats, Ints
from fastexpr_kernels.layout import as_block

_MOST_STARTS, _MOST_FOLDS, _USUAL_MOST_CLUSTERS = 10_000, 10**6, 10
# On fewer values, threads only wait for each other.
_SMALLEST_SHARED_FIT = 2**18


@dataclass(frozen=True, repr=False, eq=False)
class KMeans:
    """The result of ``fx.explore.kmeans``.

    Attributes
    ----------
    clusters
        Each item's cluster, numbered from 1 in the order of their first items.
    centers
        The mean profiles: (genes, clusters) of samples, or (samples, clusters) of genes.
    within
        The sum of the squared distances from the items to their centres.
    """

    clusters: pd.Series
    centers: pd.DataFrame
    within: float

    def __repr__(self) -> str:
        return f"<k-means: {len(self.clusters):,} items in {self.centers.shape[1]:,} clusters>"


def kmeans(
    data: DataLike,
    k: int,
    metric: Geometry = "euclidean",
    between: Between = "samples",
    *,
    starts: int = 10,
    seed: int = 0,
) -> KMeans:
    """Split the samples or genes into ``k`` clusters. Needs the extra ``learn``.

    Parameters
    ----------
    data
        Normalised expression, (genes, samples). A missing value counts as its gene's mean, with a
        warning.
    metric
        ``"euclidean"``, or ``"pearson"``, which first gives every item mean 0 and variance 1, so
        that only the shape of its profile counts.
    between
        ``"samples"`` or ``"genes"``.
    starts, seed
        The best of this many runs from random k-means++ starts is kept.

    Examples
    --------
    >>> kmeans([[0.0, 9.0, 1.0, 8.0]], 2).clusters.tolist()
    [1, 2, 1, 2]
    """
    data = as_dataset(data)
    items = items_to_centre(data, between, metric)
    require_whole("k", k, 1, len(items), f" for {len(items):,} {between}")
    _check(items, starts, seed)
    points = as_points(data, items, metric)
    clusters, within = _fit(_load(condensed(points)), k, starts, seed)
    if (found := clusters.max() + 1) < k:
        raise InputError(f"Only {found:,} of the {between} differ, too few for {k:,} clusters.")
    names = pd.RangeIndex(1, k + 1, name="cluster")
    return KMeans(
        pd.Series(clusters + 1, items.ids(data), name="cluster"),
        pd.DataFrame(weighted_means(points, clusters, np.eye(k)), items.feature_ids(data), names),
        within,
    )


def figure_of_merit(
    data: DataLike,
    k: int | Iterable[int] | None = None,
    metric: Geometry = "euclidean",
    between: Between = "samples",
    *,
    folds: int = 20,
    starts: int = 3,
    seed: int = 0,
) -> pd.DataFrame:
    """How well k-means clusters predict values that were left out, for each ``k``.

    Genes are clustered without one sample (or samples without some genes), and the root mean
    square of the left-out values about their cluster means is added up over all of these. Choose
    the ``k`` beyond which ``adjusted`` stops falling.

    Parameters
    ----------
    data, metric, between, starts, seed
        As for ``kmeans``.
    k
        The numbers of clusters to try, or the largest of them. By default 1 to 10.
    folds
        Up to this many features are left out one at a time; more, in this many groups.

    Returns
    -------
    DataFrame
        By ``k``: the ``fom``, and the same ``adjusted`` for the fall that more clusters bring by
        chance, which divides it by ``sqrt(1 - k / items)``.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(8, 0.1, (60, 5)) + np.arange(60)[:, None] % 3
    >>> figure_of_merit(values, 4, between="genes")["adjusted"].round(1).tolist()
    [4.1, 2.1, 0.5, 0.5]
    """
    data = as_dataset(data)
    items = items_to_centre(data, between, metric)
    n, width = len(items), items.n_features
    if min(data.shape) < 2:
        raise InputError("The figure of merit needs at least two genes and two samples.")
    k = min(_USUAL_MOST_CLUSTERS, n - 1) if k is None else k
    given = list(k) if isinstance(k, Iterable) else [k]
    for count in given or [0]:
        require_whole("k", count, 1, n - 1, f" for {n:,} {between}")
    counts = sorted(set(given)) if isinstance(k, Iterable) else list(range(1, k + 1))
    require_whole("folds", folds, 2, _MOST_FOLDS)
    _check(items, starts, seed)

    points, merit = as_points(data, items, metric), np.zeros(len(counts))
    fold_of = np.arange(width) % folds
    squares = squared_distances(points) if is_wide(points) else None
    for fold in range(min(folds, width)):
        left_out = points.with_features(np.flatnonzero(fold_of == fold))
        if squares is None:
            rest = _load(points.with_features(np.flatnonzero(fold_of != fold)))
        else:
            rest = _load(from_squared_distances(squares - squared_distances(left_out)))
        partitions = np.array([_fit(rest, count, starts, seed)[0] for count in counts])
        work = partial(_deviations, partitions)
        merit += engine.walk(left_out.across, work, left_out.matrix, label="Figure of merit")
    index = pd.Index(counts, name="k")
    return pd.DataFrame({"fom": merit, "adjusted": merit / np.sqrt(1 - index / n)}, index)


def _check(items: Items, starts: int, seed: int) -> None:
    require_whole("starts", starts, 1, _MOST_STARTS)
    require_seed(seed)
    if items.matrix.on_disk and not is_wide(items):
        # scikit-learn makes a second copy.
        require_memory(
            16 * len(items) * items.n_features,
            "k-means of {:,} genes x {:,} samples".format(*items.matrix.shape),
            "Keep fewer genes with fx.normalize.filter_by_variance(data, top=...), cluster "
            "fx.explore.pca(data, 50).scores.T, use fx.explore.som",
        )
    optional("sklearn", "learn", "k-means")


def _load(points: Items) -> Floats:
    return as_block(points.read())


@engine.single_threaded_blas()
def _fit(points: Floats, k: int, starts: int, seed: int) -> tuple[Ints, float]:
    """Clusters from 0, in the order of their first items, and their sum of squares."""
    from sklearn import cluster
    from sklearn.exceptions import ConvergenceWarning

    random = np.random.RandomState(np.random.MT19937(seed))
    model = cluster.KMeans(k, n_init=starts if k > 1 else 1, tol=0, random_state=random)
    threads = engine.current_settings().threads if points.size >= _SMALLEST_SHARED_FIT else 1
    with own_warning_filters(), _openmp().limit(limits=threads):
        warnings.simplefilter("ignore", ConvergenceWarning)  # About fewer distinct points than k.
        model.fit(points)
    return pd.factorize(model.labels_)[0].astype(np.int64), float(model.inertia_)


@cache
def _openmp() -> Any:
    """scikit-learn's thread pool, once it is loaded. Finding it takes longer than a small fit."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


def _deviations(partitions: Ints, features: slice, block: Floats) -> engine.Total:
    """For each partition, the sum of the features' root mean squares about the cluster means."""
    totals = np.empty(len(partitions))
    for i, clusters in enumerate(partitions):
        sizes = np.bincount(clusters)
        sums = np.zeros((len(block), len(sizes)))
        add_by_cluster(block, clusters, sums)
        totals[i] = np.sqrt(((block - (sums / sizes)[:, clusters]) ** 2).mean(axis=1)).sum()
    return engine.Total(totals)
