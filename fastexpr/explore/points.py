"""Samples or genes as points, for the methods that need cluster centres."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from fastexpr import engine
from fastexpr.dataset import Dataset
from fastexpr.errors import InputError, listing, require_choice, warn
from fastexpr.explore.items import Between, Items
from fastexpr.explore.linking import refuse_constant
from fastexpr.explore.metrics import Pairs, checked_items
from fastexpr.explore.tiling import whole_matrix
from fastexpr_kernels.clusters import add_by_cluster
from fastexpr_kernels.jit import Floats, Ints
from fastexpr_kernels.pairs import row_spreads

Geometry: TypeAlias = Literal["euclidean", "pearson"]


def items_to_centre(data: Dataset, between: Between, metric: Geometry) -> Items:
    require_choice("metric", metric, ("euclidean", "pearson"))
    return checked_items(data, between, metric)


def as_points(data: Dataset, items: Items, metric: Geometry) -> Items:
    """The items without gaps and, for correlation, each with mean 0 and variance 1."""
    pairs, ids = Pairs.of(data, items, metric), items.ids(data)
    if pairs.incomplete.any():
        if (empty := pairs.spreads.counts == 0).any():
            raise InputError(f"These {items.kind} have no values: {listing(ids[empty])}.")
        missing = (items.n_features - pairs.spreads.counts).sum()
        warn(f"{missing:,} missing values are taken to be the mean of their gene.")
        items = _derived(items, engine.GENES, _fill_gaps)
        pairs = Pairs.unchecked(items, metric, None)
    if metric == "euclidean":
        return items
    refuse_constant(pairs, ids)
    factors = pairs.unit_factors() * np.sqrt(items.n_features - 1)
    return _derived(items, items.axis, partial(_standardise, pairs.spreads.means, factors))


def is_wide(items: Items) -> bool:
    """Whether ``condensed`` would make the points much shorter, within the budget."""
    n = len(items)
    return items.n_features > 2 * n and 32 * n * n <= engine.current_settings().memory


def condensed(points: Items) -> Items:
    """Points at the same distances from each other, with no more coordinates than points."""
    return from_squared_distances(squared_distances(points)) if is_wide(points) else points


def squared_distances(points: Items) -> Floats:
    pairs = Pairs.unchecked(points, "euclidean", None)
    return whole_matrix(pairs, pairs.distances) ** 2


def from_squared_distances(squares: Floats) -> Items:
    from scipy.linalg.lapack import dpstrf

    products = (squares[0] + squares[0][:, None] - squares) / 2
    factor, order, rank, _ = dpstrf(products.T, lower=True, overwrite_a=True)
    coordinates = np.tril(factor[:, : max(rank, 1)])[np.argsort(order)] * (rank > 0)
    return Items(engine.as_matrix(coordinates), engine.GENES)


def weighted_means(points: Items, clusters: Ints, weights: Floats) -> Floats:
    """Centres, (features, centres), where ``weights[c, d]`` is that of cluster c in centre d."""
    weights = weights / (np.bincount(clusters, minlength=len(weights)) @ weights)
    work = partial(_weighted_sums, clusters, weights)
    return engine.walk(points.across, work, points.matrix, label="Centres")


def _weighted_sums(clusters: Ints, weights: Floats, features: slice, block: Floats) -> Floats:
    sums = np.zeros((len(block), len(weights)))
    add_by_cluster(block, clusters, sums)
    return sums @ weights


def _derived(items: Items, axis: engine.Axis, work: Any) -> Items:
    def fill(target: engine.Target) -> None:
        engine.walk(axis, work, items.matrix, label="Preparing", into=target)

    derived = Dataset(items.matrix).derive(fill, scale="unknown", axis=axis)
    return replace(items, matrix=derived.matrix)


def _fill_gaps(genes: slice, block: Floats, out: Floats) -> None:
    out[...] = np.where(np.isnan(block), row_spreads(block)[1][:, None], block)


def _standardise(means: Floats, factors: Floats, span: slice, block: Floats, out: Floats) -> None:
    out[...] = (block - means[span, None]) * factors[span, None]
