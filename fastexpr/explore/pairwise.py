"""Whole matrices of distances and correlations."""

from collections.abc import Callable
from functools import partial
from typing import Literal, overload

import pandas as pd

from fastexpr import engine
from fastexpr.dataset import DataLike, Dataset, as_dataset
from fastexpr.engine import plan
from fastexpr.errors import InputError, listing, require_choice, warn
from fastexpr.explore.items import Between, fewer, require_memory
from fastexpr.explore.metrics import CORRELATIONS, METRICS, Metric, Pairs, checked_items
from fastexpr.explore.tiling import item_bands, map_tiles, whole_matrix
from fastexpr.files import PathLike
from fastexpr_kernels.jit import Floats

Correlation = Literal["pearson", "spearman"]
_Work = Callable[[int, slice, slice], Floats]


@overload
def distances(
    data: DataLike, metric: Metric = ..., between: Between = ..., *, bins: int | None = ...
) -> pd.DataFrame: ...
@overload
def distances(
    data: DataLike,
    metric: Metric = ...,
    between: Between = ...,
    *,
    bins: int | None = ...,
    store: PathLike,
    overwrite: bool = ...,
) -> Dataset: ...
def distances(
    data: DataLike,
    metric: Metric = "euclidean",
    between: Between = "samples",
    *,
    bins: int | None = None,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> pd.DataFrame | Dataset:
    """The distance between every two samples or genes, as a labelled square table.

    Parameters
    ----------
    data
        Normalised expression, (genes, samples). A pair is compared on the values that both have;
        Euclidean and Manhattan sums are then scaled up to all values, as R's ``dist`` does.
    metric
        ``"euclidean"``, ``"manhattan"``, ``"pearson"`` or ``"spearman"`` (one minus the
        correlation), or ``"mutual_information"`` (one minus its share of the larger entropy).
    between
        ``"samples"`` or ``"genes"``.
    bins
        For mutual information, each item is cut into this many equally filled bins. The default
        is the cube root of its number of values.
    store, overwrite
        Write the matrix to this store, and return it as a ``Dataset``. Without one, a matrix
        larger than the memory budget is refused.

    Examples
    --------
    >>> distances(pd.DataFrame({"a": [0.0, 0.0], "b": [3.0, 4.0]}))
         a    b
    a  0.0  5.0
    b  5.0  0.0
    """
    require_choice("metric", metric, METRICS)
    return _square(as_dataset(data), metric, between, bins, store, overwrite, Pairs.distances)


@overload
def correlation(
    data: DataLike, method: Correlation = ..., between: Between = ...
) -> pd.DataFrame: ...
@overload
def correlation(
    data: DataLike,
    method: Correlation = ...,
    between: Between = ...,
    *,
    store: PathLike,
    overwrite: bool = ...,
) -> Dataset: ...
def correlation(
    data: DataLike,
    method: Correlation = "pearson",
    between: Between = "samples",
    *,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> pd.DataFrame | Dataset:
    """The correlation of every two samples or genes, as R's ``cor(use="pairwise.complete.obs")``.

    ``method`` is ``"pearson"`` or ``"spearman"``; the other arguments are those of ``distances``.
    A constant sample or gene has NaN with every other, and a warning names it.

    Examples
    --------
    >>> correlation(pd.DataFrame({"a": [1.0, 2.0, 3.0], "b": [9.0, 4.0, 1.0]}), "spearman").round(2)
         a    b
    a  1.0 -1.0
    b -1.0  1.0
    """
    require_choice("method", method, CORRELATIONS)
    return _square(as_dataset(data), method, between, None, store, overwrite, Pairs.values)


def warn_of_constant(pairs: Pairs, ids: pd.Index, outcome: str) -> None:
    if (constant := pairs.constant).any():
        warn(
            f"{constant.sum():,} of {len(ids):,} {pairs.items.kind} do not vary, so {outcome}: "
            f"{listing(ids[constant])}."
        )


def _square(
    data: Dataset,
    metric: str,
    between: Between,
    bins: int | None,
    store: PathLike | None,
    overwrite: bool,
    measure: Callable[[Pairs, int, slice, slice], Floats],
) -> pd.DataFrame | Dataset:
    items = checked_items(data, between, metric, bins)
    ids, n = items.ids(data), len(items)
    data.check_store(store, overwrite)
    if store is None:
        partners = ", find strong pairs with fx.explore.coexpression" * (between == "genes")
        way_out = f"{fewer(items)}{partners}, write the matrix to disk with store='pairs.zarr'"
        require_memory(8 * n * n, f"A matrix of {n:,} x {n:,} {between}", way_out)
    elif ids.has_duplicates:
        repeated = listing(ids[ids.duplicated()].unique())
        raise InputError(
            f"A stored matrix of pairs needs unique ids, but these repeat: {repeated}."
        )
    pairs = Pairs.of(data, items, metric, bins)
    warn_of_constant(pairs, ids, "their pairs are NaN")
    work = partial(measure, pairs)
    if store is not None:
        table, fill = items.table(data), partial(_fill_strips, pairs, work)
        return data.derive(
            fill, scale="unknown", store=store, genes=table, samples=table, overwrite=overwrite
        )
    return pd.DataFrame(whole_matrix(pairs, work), ids, ids[:], copy=False)


def _fill_strips(pairs: Pairs, work: _Work, target: engine.Target) -> None:
    """A store is written in whole strips of rows, so each pair is worked out twice."""
    n, side = len(pairs), max(band.stop - band.start for band in item_bands(pairs))
    for strip in plan.plan_strips(n, n, side, None, target.edges(engine.GENES)):
        own = plan.split(strip, side)
        others = [
            span for span in (slice(0, strip.start), slice(strip.stop, n)) if span.stop > span.start
        ]
        columns = own + [part for span in others for part in plan.split(span, side)]
        tiles = [(rows, part) for rows in own for part in columns]
        with target.strip(engine.GENES, strip) as out:
            for rows, part, tile in map_tiles(pairs, work, tiles, "Comparing"):
                out[rows.start - strip.start : rows.stop - strip.start, part] = tile
