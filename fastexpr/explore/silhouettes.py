"""How well each item sits in its cluster."""

from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, as_dataset
from fastexpr.errors import InputError, listing, suggestion
from fastexpr.explore.items import Between, require_memory
from fastexpr.explore.linking import defined_tiles, refuse_constant
from fastexpr.explore.metrics import CORRELATIONS, Metric, Pairs, checked_items, chosen_metric
from fastexpr.labels import locate, own_ids
from fastexpr_kernels.clusters import add_by_cluster
from fastexpr_kernels.jit import Floats, Ints

# A pass keeps up to about this many partial totals at once.
_WAITING_TOTALS = 32
# Mean correlation distances below this are rounding error between identical items.
_NO_DISTANCE = 1e-13


def silhouette(
    data: DataLike,
    clusters: Any,
    metric: Metric | Literal["precomputed"] | None = None,
    between: Between = "samples",
    *,
    bins: int | None = None,
) -> pd.DataFrame:
    """Each item's ``cluster``, its nearest other cluster (``neighbor``) and silhouette ``width``.

    The width runs from -1, for an item that belongs with its neighbor, to 1. An item alone in its
    cluster has 0, as in R's ``cluster::silhouette``. No items x items matrix is held.

    Parameters
    ----------
    data, metric, between, bins
        As for ``hierarchical``.
    clusters
        A column of the sample (or gene) table, a Series or mapping that is matched by name, or one
        label per item.

    Examples
    --------
    >>> silhouette([[0.0, 1.0, 4.0, 5.0]], ["a", "a", "b", "b"]).round(2)
      cluster neighbor  width
    0       a        b   0.78
    1       a        b   0.71
    2       b        a   0.71
    3       b        a   0.78
    """
    data, name = chosen_metric(as_dataset(data), metric)
    items = checked_items(data, between, name, bins)
    ids, n = items.ids(data), len(items)
    codes, levels = pd.factorize(_labels(clusters, items.table(data), between[:-1]), sort=True)
    if (codes < 0).any():
        raise InputError(f"These {between} have no cluster: {listing(ids[codes < 0])}.")
    if len(levels) < 2:
        raise InputError("Silhouettes need at least two clusters.")
    what = f"The distances of {n:,} {between} to {len(levels):,} clusters"
    require_memory(8 * n * len(levels), what, "Use fewer clusters")

    pairs = Pairs.of(data, items, name, bins)
    sums = _distance_sums(pairs, ids, codes, len(levels))
    sizes, everyone = np.bincount(codes), np.arange(n)
    within = sums[everyone, codes] / np.maximum(sizes[codes] - 1, 1)
    sums /= sizes
    sums[everyone, codes] = np.inf
    neighbors = sums.argmin(axis=1)
    beyond = sums[everyone, neighbors]
    larger = np.maximum(within, beyond)
    defined = (sizes[codes] > 1) & (larger > _NO_DISTANCE * (name in CORRELATIONS))
    widths = np.divide(beyond - within, larger, out=np.zeros(n), where=defined)
    columns = {"cluster": levels[codes], "neighbor": levels[neighbors], "width": widths}
    return pd.DataFrame(columns, ids)


def _labels(clusters: Any, table: pd.DataFrame, kind: str) -> pd.Series:
    if isinstance(clusters, str):
        if clusters not in table:
            hint = suggestion(clusters, table.columns)
            raise InputError(f"The {kind} table has no column {clusters!r}.{hint}")
        return table[clusters]
    if np.ndim(clusters) > 1:
        raise InputError(f"clusters must hold one label for each {kind}, not a table.")
    labels = pd.Series(clusters)
    if (names := own_ids(labels.index)) is not None:
        return labels.iloc[locate(names, table.index, kind, "The list of clusters")]
    if len(labels) != len(table):
        raise InputError(f"There are {len(labels):,} cluster labels for {len(table):,} {kind}s.")
    return labels


def _distance_sums(pairs: Pairs, ids: pd.Index, codes: Ints, k: int) -> Floats:
    """The sum of each item's distances to the members of each cluster, (items, clusters)."""
    n, items = len(pairs), pairs.items
    affordable = 8 * n * k * _WAITING_TOTALS <= engine.current_settings().memory // 2
    if pairs.metric in CORRELATIONS and affordable and not pairs.incomplete.any():
        # Correlations are products, so an item's sum is its product with the cluster's sum.
        refuse_constant(pairs, ids)
        work = partial(_correlation_sums, pairs.spreads.means, pairs.unit_factors(), codes, k)
        sums = engine.walk(
            items.across, work, items.matrix, label="Silhouettes", min_rows=2 * k, light=True
        )
        return np.maximum(np.bincount(codes) - sums, 0)
    sums = np.zeros((n, k))
    for rows, columns, tile in defined_tiles(pairs, ids):
        add_by_cluster(tile, codes[columns], sums[rows])
        if rows != columns:
            add_by_cluster(np.ascontiguousarray(tile.T), codes[rows], sums[columns])
    return sums


def _correlation_sums(
    means: Floats, factors: Floats, codes: Ints, k: int, features: slice, block: Floats
) -> engine.Total:
    block -= means
    block *= factors
    sums = np.zeros((len(block), k))
    add_by_cluster(block, codes, sums)
    return engine.Total(block.T @ sums)
